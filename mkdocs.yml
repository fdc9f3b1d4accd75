# `make docs-site` builds this site in strict mode, in which every warning below is an error.
site_name: ci_lib
site_description: Build a GPU library once, then test it in containers, on Jenkins or on your own machine
site_dir: build/site
# A link names a file and not a folder, so the pages can be read without a web server. Only the search needs one.
use_directory_urls: false

theme:
  name: material
  # The theme would otherwise fetch its fonts from Google.
  font: false
  features:
    - content.code.copy
    - navigation.footer
    - navigation.tabs
    - search.highlight
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

plugins:
  - search

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Tutorial:
      - tutorial/first-pipeline.md
      - tutorial/jenkins.md
  - How-to guides:
      - Building and testing:
          - how-to/run-tests.md
          - how-to/build-only-what-changed.md
          - how-to/build-a-project-of-a-monorepo.md
          - how-to/use-gpus.md
          - how-to/cache-builds.md
          - how-to/share-a-store.md
          - how-to/build-images.md
          - how-to/use-a-compiler-cache.md
          - how-to/compose-a-configuration.md
          - how-to/debug-a-failure.md
          - how-to/bisect.md
      - how-to/publish-releases.md
      - Jenkins:
          - how-to/set-up-jenkins.md
          - how-to/build-pull-requests.md
          - how-to/announce-failures.md
          - how-to/publish-trends.md
      - Benchmarks:
          - how-to/add-benchmarks.md
          - how-to/share-benchmark-history.md
          - how-to/judge-logs.md
          - how-to/measure-ck.md
          - how-to/compare-two-builds.md
      - Templates:
          - Composable Kernel: how-to/templates/ck.md
          - hipTensor: how-to/templates/hiptensor.md
          - RPP: how-to/templates/rpp.md
          - dpbench: how-to/templates/dpbench.md
          - Whisper: how-to/templates/whisper.md
  - Reference:
      - reference/configuration.md
      - reference/commands.md
      - reference/jenkins-commands.md
      - reference/environment.md
      - reference/python.md
      - reference/runtimes.md
      - reference/tests.md
      - reference/test-selection.md
      - reference/bisect.md
      - reference/publishing.md
      - reference/build-history.md
      - reference/trends.md
      - reference/gpus.md
      - reference/jenkins-build.md
      - reference/run-folder.md
      - reference/report.md
      - reference/log-formats.md
      - reference/stored-formats.md
  - Explanation:
      - explanation/concepts.md
      - explanation/glossary.md
      - explanation/failures-and-faults.md
      - explanation/inherited-failures.md
      - explanation/cache-keys.md
      - explanation/regression-gate.md
      - explanation/benchmark-history.md
      - explanation/security.md
      - explanation/known-limitations.md
      - explanation/architecture.md
