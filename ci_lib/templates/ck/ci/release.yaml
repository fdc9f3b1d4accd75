# A version's tag publishes each GPU's `dev` and `profiler` debs to a signed apt repository.
#
# Only that needs the following on Jenkins:
#   CK_APT_REPOSITORY    a variable: the absolute path of a folder on the agents, or s3://bucket/prefix
#   apt-signing-key      a credential of the kind "Secret file": an armoured gpg key without a passphrase

# These are ROCm's own tags, such as rocm-7.2.0 and therock-7.13. No other tag publishes anything.
tag_prefix: [rocm-, therock-]

stages:
  release:
    # These are the GPUs of `each-gpu`. Under the name ARCH, a cell would wait only for its own GPU's stages, and a tag
    # that fails on another GPU would be released in part.
    matrix:
      GPU: [gfx908, gfx90a, gfx942, gfx950, gfx1030, gfx1101, gfx1201]
    when: version_tag
    needs: ["test.${GPU}", "client.${GPU}", "perf.${GPU}"]
    # Add any new stage here. One that a build skips holds nothing back.
    after:
      - test
      - client
      - perf
      - compile-only
      - instances
      - tile-engine
      - codegen
      - inductor
      - rocm-ck
      - fmha
      - perf-fmha
      - conv-large
      - conv-dataset
      - conv-tile
      - test-hiptensor
    fetch: ["dev.${GPU}", "profiler.${GPU}"]
    publish:
      apt:
        url: {env: CK_APT_REPOSITORY}
        # For S3, also name a credential that holds the access key and the secret key:
        # credentials: ck-apt
        suite: stable
        component: ${GPU}
        key: apt-signing-key
