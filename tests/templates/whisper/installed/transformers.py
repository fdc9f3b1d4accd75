"""A stand-in for Hugging Face's transformers."""

from pathlib import Path


class _Part:
    @classmethod
    def from_pretrained(cls, name):
        return cls()

    def save_pretrained(self, folder):
        Path(folder, self.file).write_text("{}")


class WhisperConfig(_Part):
    file = "config.json"


class WhisperProcessor(_Part):
    file = "preprocessor_config.json"
