"""What pyproject.toml cannot say: the C kernels, and the top-level folders that ship."""

import platform
from pathlib import Path

from setuptools import Extension, find_packages, setup

KERNELS = Path("cookbook/vectors/kernels")
DISTANCES = Path("cookbook/vectors/distance_kernels")
SHIPPED = {
    f"cookbook.shipped.{folder}": folder for folder in ("cpp", "data", "notebooks", "snapshots")
}
MICRO = Path("cookbook/micro")

# A plain library, which the tflite-micro wheel's interpreter calls. Without C++, the rest installs.
OPERATOR = Extension(
    "cookbook.micro._operator",
    sources=sorted(
        path.as_posix()
        for path in (*MICRO.glob("firmware/hardswish*.c*"), *MICRO.glob("host/*.cc"))
    ),
    depends=sorted(path.as_posix() for path in MICRO.glob("*/*.h")),
    include_dirs=[f"{MICRO}/firmware", f"{MICRO}/host"],
    define_macros=[("COOKBOOK_IN_WHEEL", None)],
    extra_compile_args=["-O3", "-ffp-contract=off"],
    py_limited_api=True,
    optional=True,
)


def kernels(module: str, folder: Path) -> Extension:
    return Extension(
        module,
        sources=sorted(path.as_posix() for path in folder.glob("*.c")),
        depends=sorted(path.as_posix() for path in folder.glob("*.h")),
        # No fused multiply-add, so that a score has the same bits on x86 and Arm.
        extra_compile_args=["-O3", "-std=c11", "-ffp-contract=off"],
        py_limited_api=True,
    )


setup(
    packages=[*find_packages(include=["cookbook*"]), *SHIPPED],
    package_dir=SHIPPED,
    include_package_data=False,
    package_data={
        "cookbook": ["py.typed"],
        "cookbook.micro": ["firmware/*", "host/*"],
        "cookbook.photos": ["*.css"],
        "cookbook.web": ["static/*"],
        "cookbook.vectors": ["*.pyi", "kernels/*"],
        **{name: ["*.*", "results/*.json", "networks/*.json", "corrections/*"] for name in SHIPPED},
        "cookbook.shipped.cpp": ["*.*", "search/*.*", "search/example/*"],
    },
    ext_modules=[
        *([OPERATOR] if (platform.system(), platform.machine()) == ("Linux", "x86_64") else []),
        kernels("cookbook.vectors._scan", KERNELS),
        kernels("cookbook.vectors._distances", DISTANCES),
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
