"""A hook for mkdocs: appends each module that api.md lists, with all of its public names."""

import importlib
import inspect
import re
from pathlib import Path


def public_modules():
    page = Path(__file__).with_name("api.md").read_text(encoding="utf-8")
    return re.findall(r"^\| `(elfer_env[\w.]*)` \|", page, re.MULTILINE)


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri != "docs/api.md":
        return markdown
    blocks, shown = [markdown], {}
    for path in public_modules():
        module = importlib.import_module(path)
        blocks += [f"## `{path}`", inspect.getdoc(module)]
        for name in module.__all__:
            value, source = getattr(module, name), f"{path}.{name}"
            if inspect.isclass(value) or inspect.isfunction(value):
                source = f"{value.__module__}.{value.__name__}"  # `env` is another name of a class
                if value in shown:
                    blocks.append(f"### {name}\n\nThe same as [`{shown[value]}`][{source}].")
                    continue
                shown[value] = f"{path}.{name}"
            blocks.append(
                f"::: {source}\n    options:\n      heading: {name}\n      toc_label: {name}"
            )
    return "\n\n".join(blocks)
