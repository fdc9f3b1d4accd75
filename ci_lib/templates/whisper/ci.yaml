# This pipeline exports Whisper with the tools of an ONNX Runtime checkout, and measures it on a CPU, CUDA or ROCm.
# It also checks the modes of files.
#
#   ci-lib run                    runs this here, in Docker (or with --runtime host)
#   ci-lib run -p COMPILE=true    also compiles the checkout, and measures that
#   ci-lib generate               writes the Jenkinsfile; commit it with this file
version: 1
name: whisper

parameters:
  DEVICE:
    type: choice
    choices: [cpu, cuda, rocm]
    description: The execution provider to measure
  MODEL:
    type: string
    default: openai/whisper-tiny
    description: A Whisper model on Hugging Face
  COMPILE:
    type: boolean
    description: Also compile the checkout's runtime for the CPU, and measure that
  FUSION_TESTS:
    type: boolean
    description: Also run the checkout's tests of how Whisper's graph is optimised

jenkins:
  agent: control

github:
  comment: /ci run
  cancel_superseded: true

perf:
  split_by: MODEL

images:
  cpu:
    dockerfile: docker/whisper.Dockerfile
    context: docker
    args:
      PACKAGES: onnxruntime==1.32.0 torch==2.13.0+cpu --extra-index-url https://download.pytorch.org/whl/cpu
  # PyPI's build of PyTorch brings the libraries of CUDA 13, which ONNX Runtime needs too.
  cuda:
    dockerfile: docker/whisper.Dockerfile
    context: docker
    args:
      PACKAGES: onnxruntime-gpu==1.32.0 torch==2.13.0
  # 1.22 is the last release of ONNX Runtime with a ROCm provider.
  rocm:
    dockerfile: docker/whisper.Dockerfile
    context: docker
    args:
      BASE_IMAGE: rocm/onnxruntime:rocm7.0_ub22.04_ort1.22_torch2.8.0
  compiler:
    dockerfile: docker/whisper.Dockerfile
    context: docker
    args:
      APT_PACKAGES: build-essential ccache git
      PACKAGES: >-
        cmake==3.31.6 ninja==1.13.0 wheel==0.45.1
        onnxruntime==1.32.0 torch==2.13.0+cpu --extra-index-url https://download.pytorch.org/whl/cpu

defaults:
  image: cpu
  agent: nogpu
  timeout: 1h
  env:
    SPEECH: Good morning, how are you today
    # Released builds would otherwise report every run to Microsoft.
    ORT_DISABLE_TELEMETRY: 1

fragments:
  # This compiles the checkout's runtime, and puts it before the image's own.
  compile:
    image: compiler
    timeout: 4h
    compiler_cache: ccache
    env:
      PYTHONPATH: ci-site:$PYTHONPATH
    run:
      - |
        python3 tools/ci_build/build.py --build_dir build/Linux --config Release --cmake_generator Ninja --parallel \
          --build_wheel --skip_tests --skip_submodule_sync --allow_running_as_root --compile_no_warning_as_error \
          --cmake_extra_defines onnxruntime_BUILD_UNIT_TESTS=OFF
      - python3 -m pip install --no-index --no-deps --target ci-site build/Linux/Release/dist/*.whl

  # A stage that extends this names the execution provider in PROVIDER.
  transcribe:
    needs: export
    # A provider that cannot load only warns, and the model then runs on the CPU.
    run+:
      - |
        python3 - <<'END'
        import os, sys
        del sys.path[0]  # the checkout, whose folder onnxruntime/ would hide the installed package
        import torch  # first, as in the benchmark: it loads the GPU's libraries
        import onnxruntime
        wanted = os.environ["PROVIDER"].upper() + "ExecutionProvider"
        used = onnxruntime.InferenceSession("model/whisper.onnx", providers=[wanted]).get_providers()[0]
        sys.exit(None if used == wanted else f"ONNX Runtime would use {used}, not {wanted}")
        END
    benchmarks:
      transcribe:
        format: whisper
        run: |
          bash ci/whisper-tool.sh benchmark --benchmark-type ort \
            --model-name model --ort-model-path model/whisper.onnx --precision fp32 --audio-path model/speech.wav \
            --device "$PROVIDER" --device-id 0 ${TUNE:+--tune} --warmup-runs 5 --num-runs 10 | tee transcript.txt
          words() { tr -cd '[:alnum:]' | tr '[:upper:]' '[:lower:]'; }
          if [[ $(words < transcript.txt) != *"$(words <<< "$SPEECH")"* ]]; then
            echo "The transcript is wrong: the recording says '$SPEECH'"
            exit 1
          fi

stages:
  # This does not run on main, where a squashed merge can lose the line that allows a change of mode. Every later
  # build would then fail.
  file-modes:
    when: branch != 'main' and not tag
    image: buildpack-deps:bookworm-scm
    run: bash ci/file-modes.sh

  fusion-tests:
    when: FUSION_TESTS
    env:
      # The checkout's folder onnxruntime/ would otherwise hide the installed package.
      PYTHONSAFEPATH: 1
    tests:
      whisper:
        runner: pytest
        path: onnxruntime/test/python/transformers/test_whisper.py
        # Without a GPU these return at once, and would count as passed.
        exclude: "*_fp16"
        # The tests all write one file, export.onnx.
        workers: 1

  # The model is exported in fp32, which needs no GPU and serves every provider.
  export:
    # The exporter's closing self-test would fetch a data set, and its verdict is only a warning. Without the data
    # it ends in a harmless traceback; the benchmarks check the transcript instead.
    env:
      HF_DATASETS_OFFLINE: 1
    run: |
      bash ci/whisper-tool.sh convert_to_onnx --model_name_or_path "$MODEL" \
        --output model --precision fp32 --optimize_onnx --use_external_data_format
      mv model/*_beamsearch.onnx model/whisper.onnx
      # With its configuration and tokenizer beside the model, a GPU agent needs no access to Hugging Face.
      python3 - <<'END'
      import os, sys
      del sys.path[0]
      from transformers import WhisperConfig, WhisperProcessor
      for part in WhisperConfig, WhisperProcessor:
          part.from_pretrained(os.environ["MODEL"]).save_pretrained("model")
      END
      espeak-ng -v en-us -s 130 -w model/speech.wav "$SPEECH"
    outputs: model
    cache:
      # Only these three count. Under `paths` the last would be an error in a repository that lacks it.
      ignore: ["/**", "!/docker", "!/ci/whisper-tool.sh", "!/onnxruntime/python/tools"]
      parameters: MODEL

  cpu:
    extends: transcribe
    when: DEVICE == 'cpu'
    env:
      PROVIDER: cpu

  cuda:
    extends: transcribe
    when: DEVICE == 'cuda'
    image: cuda
    agent: cuda
    gpu: nvidia
    env:
      PROVIDER: cuda

  rocm:
    extends: transcribe
    when: DEVICE == 'rocm'
    image: rocm
    agent: rocm
    gpu: amd
    env:
      PROVIDER: rocm
      # Today's benchmark knows neither ROCm nor --tune, so that of the image's release is used.
      TOOLS: installed
      TUNE: 1

  # The other stages run on a released runtime. This one shows what a change to the C++ sources does.
  compiled:
    extends: [compile, transcribe]
    when: COMPILE
    env:
      PROVIDER: cpu
