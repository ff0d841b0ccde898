site_name: ssepipe
site_description: "AI agents' Server-Sent Events as ReactiveX pipelines"
site_dir: build/site
exclude_docs: "*.py*"
use_directory_urls: false  # so that the built pages also open from disk

theme:
  name: material
  font: false  # nothing is loaded from elsewhere
  features: [navigation.sections, navigation.footer, content.code.copy]

nav:
  - Quick start: index.md
  - Compose: operators.md
  - Services:
      - Vera: vera.md
      - Novo: novo.md
      - AI SDK: ai-sdk.md
      - OpenAI, Anthropic and Gemini: models.md
      - Add a dialect: dialects.md
  - Storing:
      - Sinks: sinks/index.md
      - Stores: sinks/stores.md
      - Parquet and CSV: sinks/files.md
      - Kafka: sinks/kafka.md
      - OpenTelemetry: sinks/opentelemetry.md
      - Tables: tables.md
      - Reading a store: archive.md
  - Many streams:
      - Run a study: batches.md
      - In a service: service.md
      - Ray: ray.md
  - Tools:
      - Use a notebook: notebooks.md
      - Exports: exports.md
      - Command line: cli.md
      - Captures: captures.md
      - Testing your application: testing.md
  - Bounds and figures:
      - Limits: limits.md
      - Reliability: reliability.md
      - Performance: performance.md
  - Rules: rules.md
  - Reference: reference.md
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
            extensions: [docs/fields.py]
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
