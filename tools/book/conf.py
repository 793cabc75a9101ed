"""Sphinx's settings. The site needs no network."""

project = html_title = "Edge Cookbook"
extensions = ["myst_nb"]
nb_execution_mode = "off"
nb_merge_streams = True
myst_heading_anchors = 3
highlight_language = "text"

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["book.css"]
html_copy_source = html_show_copyright = False
nb_code_prompt_show, nb_code_prompt_hide = "Show the checks", "Hide the checks"
