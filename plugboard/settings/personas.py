"""[skills.*] and [agents.*]: a prompt and a model, from config or from Markdown."""

from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from plugboard.core.section import Section
from plugboard.settings.paths import ConfigPath


class PersonaSettings(Section):
    model: str | None = None
    prompt: str | None = None
    path: ConfigPath | None = None  # Markdown, whose front matter may name the model

    @model_validator(mode="after")
    def _read_file(self) -> Self:
        if (self.prompt is None) == (self.path is None):
            raise ValueError("give either prompt or path")
        matter, prompt = _read_markdown(self.path) if self.path else ({}, self.prompt)
        model = self.model or matter.get("model")
        if not isinstance(model, str):
            raise ValueError("needs a model, here or in its file's front matter")
        if not prompt or prompt.isspace():
            raise ValueError("its prompt is empty")
        return self.model_copy(update={"model": model, "prompt": prompt})


def _read_markdown(path: Path) -> tuple[dict[str, Any], str]:
    import frontmatter  # YAML takes 20 ms to import, and most configs have no persona
    import yaml

    file = path / "SKILL.md" if path.is_dir() else path
    try:
        matter, text = frontmatter.parse(file.read_text("utf-8-sig"))
    except OSError as error:
        raise ValueError(f"cannot read {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{file} is not UTF-8 text; save it as UTF-8") from None
    except yaml.YAMLError as error:
        problem = " ".join(str(error).split())
        raise ValueError(f"the front matter of {file} is not valid YAML: {problem}") from None
    return matter, text
