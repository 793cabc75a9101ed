# Python and CPU torch come from conda-forge; the rest comes from pyproject.toml through pip.
name: edge-cookbook
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11.17
  - pip=26.2.1
  - pytorch-cpu=2.13.0
  - torchvision=0.28.0
  # What torch brings along, at the versions in constraints.txt, so that pip replaces none of it.
  - filelock=4.2.0
  - fsspec=2026.9.0
  - jinja2=3.1.6
  - markupsafe=3.0.4
  - mpmath=1.3.0
  - networkx=3.6.1
  - numpy=2.4.6
  - packaging=26.3
  - setuptools=81.0.0
  - sympy=1.14.0
  - typing_extensions=4.12.2 # litert-torch needs it below 4.13
  - pip:
      - --constraint constraints.txt
      - --editable .[dev]
