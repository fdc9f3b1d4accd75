version: 1
name: gemm
root: projects/gemm
sparse: [shared]

stages:
  build:
    run:
      - test ! -e ../conv
      - cat own.txt ../../shared/used.txt > made.txt
    outputs: made.txt
  show:
    checkout: false
    needs: build
    run: test ! -e own.txt && cat made.txt
