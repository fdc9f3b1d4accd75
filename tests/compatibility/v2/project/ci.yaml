version: 1
name: second-protocol
parameters:
  WORD: {type: string, default: hello}
  PUBLISH: {type: boolean, default: false}
stages:
  lint:
    run: "true"
  build:
    run: mkdir -p tree/opt; echo "$WORD" | tee tree/opt/word > note
    packages:
      lib: {tree: tree}
    outputs: note
  test:
    matrix:
      SHARD: [1, 2]
    install: lib
    run:
      - cat "$CI_PREFIX/opt/word" note
      - test "$WORD" != fail
  publish:
    needs: [lint, test]
    when: PUBLISH
    run: "true"
