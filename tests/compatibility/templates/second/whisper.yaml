# This pipeline runs ONNX Runtime's Whisper benchmark on ROCm, CUDA or a CPU, and checks the modes of files.
#
#   ci-lib run -p DEVICE=cpu    runs this here, in Docker (or with --runtime host)
#   ci-lib generate             writes the Jenkinsfile; commit it with this file
version: 1
name: whisper

parameters:
  DEVICE:
    type: choice
    choices: [rocm, cuda, cpu]
    description: The execution provider to measure
  MODEL:
    type: string
    default: openai/whisper-tiny
    description: A Whisper model on Hugging Face

jenkins:
  agent: control

github:
  comment: /ci run
  cancel_superseded: true

perf:
  split_by: MODEL

# 1.22 is the last release of ONNX Runtime with a ROCm provider.
images:
  cpu:
    dockerfile: docker/whisper.Dockerfile
    context: docker
    args:
      BASE_IMAGE: python:3.11-slim-bookworm
      PACKAGES: onnxruntime==1.22.1 torch==2.7.1+cpu --extra-index-url https://download.pytorch.org/whl/cpu
  cuda:
    dockerfile: docker/whisper.Dockerfile
    context: docker
    args:
      BASE_IMAGE: pytorch/pytorch:2.7.1-cuda12.6-cudnn9-runtime
      PACKAGES: onnxruntime-gpu==1.22.0
  rocm:
    dockerfile: docker/whisper.Dockerfile
    context: docker
    args:
      BASE_IMAGE: rocm/onnxruntime:rocm7.0_ub22.04_ort1.22_torch2.8.0

defaults:
  agent: nogpu
  timeout: 1h
  env:
    SPEECH: Good morning, how are you today

x-benchmark: &benchmark
  needs: export
  # A provider that cannot load only warns, and the model then runs on the CPU.
  run: |
    python3 - <<'END'
    import os, sys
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
        [[ $PROVIDER == rocm ]] && tune=--tune || tune=
        python3 -m onnxruntime.transformers.models.whisper.benchmark --benchmark-type ort \
          --model-name model --ort-model-path model/whisper.onnx --precision fp32 --audio-path model/speech.wav \
          --device "$PROVIDER" --device-id 0 $tune --warmup-runs 5 --num-runs 10 | tee transcript.txt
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

  # The model is exported in fp32, which needs no GPU and serves every provider.
  export:
    image: cpu
    # The exporter's closing self-test would fetch a data set, and its verdict is only a warning. Without the data
    # it ends in a harmless traceback; the benchmarks check the transcript instead.
    env:
      HF_DATASETS_OFFLINE: 1
    run: |
      python3 -m onnxruntime.transformers.models.whisper.convert_to_onnx --model_name_or_path "$MODEL" \
        --output model --precision fp32 --optimize_onnx --use_external_data_format
      mv model/*_beamsearch.onnx model/whisper.onnx
      # With its configuration and tokenizer beside the model, a GPU agent needs no access to Hugging Face.
      python3 - <<'END'
      import os
      from transformers import WhisperConfig, WhisperProcessor
      for part in WhisperConfig, WhisperProcessor:
          part.from_pretrained(os.environ["MODEL"]).save_pretrained("model")
      END
      espeak-ng -v en-us -s 130 -w model/speech.wav "$SPEECH"
    outputs: model
    cache:
      paths: /docker
      parameters: MODEL

  rocm:
    <<: *benchmark
    when: DEVICE == 'rocm'
    image: rocm
    agent: rocm
    gpu: amd
    env:
      PROVIDER: rocm

  cuda:
    <<: *benchmark
    when: DEVICE == 'cuda'
    image: cuda
    agent: cuda
    gpu: nvidia
    env:
      PROVIDER: cuda

  cpu:
    <<: *benchmark
    when: DEVICE == 'cpu'
    image: cpu
    env:
      PROVIDER: cpu
