version: 1
name: project
stages:
  build:
    run: mkdir -p tree/usr/share/gemm && cp kernel tree/usr/share/gemm/
    packages:
      gemm:
        tree: tree
        version: git
  test:
    install: gemm
    tests:
      all:
        runner: programs
        path: t/*
  release:
    needs: test
    when: tag
    fetch: gemm
    publish:
      apt:
        suite: stable
        key: apt-signing-key
        url:
          env: APT_URL
        public_url: file:///srv/apt
        keep: 2
