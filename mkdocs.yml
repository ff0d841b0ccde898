site_name: ssepipe
site_description: "AI agents' Server-Sent Events as ReactiveX pipelines"
site_dir: build/site
use_directory_urls: false  # so that the built pages also open from disk

theme:
  name: material
  font: false  # nothing is loaded from elsewhere
  features: [navigation.sections, navigation.footer, content.code.copy]

extra_css: [style.css]

nav:
  - Tasks:
      - Ask and cite: index.md
      - Compose: operators.md
      - Use a notebook: notebooks.md
      - Run a study: batches.md
      - Archive: archive.md
      - Run a service: service.md
      - Add a dialect: dialects.md
  - Services:
      - Vera: vera.md
      - Novo: novo.md
      - AI SDK: ai-sdk.md
      - OpenAI, Anthropic and Gemini: models.md
  - Destinations:
      - Sinks: sinks/index.md
      - Stores: sinks/stores.md
      - Parquet and CSV: sinks/files.md
      - Kafka: sinks/kafka.md
      - OpenTelemetry: sinks/opentelemetry.md
      - Exports: exports.md
      - Captures: captures.md
  - Tools:
      - Command line: cli.md
      - Testing your application: testing.md
      - Ray: ray.md
  - Reference:
      - Rules: rules.md
      - Limits: limits.md
      - Tables: tables.md
      - Reliability: reliability.md
      - Performance: performance.md
      - Python API: reference.md
      - Architecture: architecture.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [build/src]  # from `make tree`
          options:
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
