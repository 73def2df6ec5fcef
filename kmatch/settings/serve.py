"""The settings of the server: what it serves, who may call it, and how much they may send."""

import dataclasses

from kmatch.errors import UserError
from kmatch.settings.options import fields_of, option
from kmatch.settings.search import AnsweringSettings
from kmatch.settings.stages import LoadSettings

KEY_VARIABLE = "KMATCH_API_KEY"  # A flag would show the key to every user of the machine.


@dataclasses.dataclass(frozen=True, kw_only=True)
class ServeSettings(AnsweringSettings, LoadSettings):
    model: tuple[str, ...] = option(
        (),
        "A run, an export folder (its newest version, as versions come and go), one version, or "
        "hf://owner/name. Repeat it to serve several. NAME=MODEL gives one another name than its "
        "folder's.",
    )
    index_dir: tuple[str, ...] = option(
        (), "An index that rank saved. It can be repeated and named, as `model` can."
    )
    host: str = option(
        "127.0.0.1",
        f"The address to listen on. Any but the loopback address needs a key in {KEY_VARIABLE}.",
    )
    port: int = option(8501, "The port to listen on, or 0 for any.", at_least=0, at_most=65535)
    allow_no_key: bool = option(
        False, "Serve anyone who can reach the address with no key, as behind your own gateway."
    )
    max_body_bytes: int = option(10_000_000, "The largest request body.", at_least=1)
    max_texts: int = option(4096, "The most documents, texts or pairs in one request.", at_least=1)
    max_text_length: int = option(100_000, "The most characters in one text.", at_least=1)
    max_queue: int = option(
        8192,
        "The most texts that may wait in small requests, and the most in large ones.",
        at_least=1,
    )
    early_exit: bool = option(True, "Drop hopeless candidates early, if the export can.")
    poll_seconds: float = option(1.0, "How often to look for a new version.", above=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.model or self.index_dir):
            raise UserError("`model` is required, unless there is an `index_dir` to serve.")
        if self.candidates_file is not None and len(self.model) != 1:
            raise UserError("`candidates_file` needs exactly one `model`, to score its entries.")
        if self.max_queue < self.max_texts:
            raise UserError(
                f"A request of `max_texts={self.max_texts}` would never fit in "
                f"`max_queue={self.max_queue}`. Raise the second, or lower the first."
            )

    @property
    def changes_faq(self) -> bool:
        """Whether any setting says how an FAQ answers, in place of what it was made with."""
        return any(map(self.is_changed, fields_of([AnsweringSettings])))
