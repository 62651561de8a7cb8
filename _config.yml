title: pmae
author: The pmae contributors
copyright: "2026"
only_build_toc_files: true
exclude_patterns: [_ext]

# book/_ext/pmae_notebooks.py runs the notebooks by papermill before Sphinx reads them.
execute:
  execute_notebooks: "off"
  stderr_output: remove

parse:
  myst_enable_extensions: [amsmath, colon_fence, dollarmath]

bibtex_bibfiles: [references.bib]

sphinx:
  local_extensions:
    pmae_book: book/_ext
  extra_extensions:
    - sphinx-mathjax-offline
  config:
    bibtex_reference_style: author_year
    myst_heading_anchors: 3
    html_static_path: [_static]
    html_context: { default_mode: auto }
    nb_render_markdown_format: myst
    html_theme_options:
      navbar_persistent: [] # the sidebar has the search box already
      extra_footer: An independent reproduction, not affiliated with the authors of either paper.
