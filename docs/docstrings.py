"""What the reference has to know about jkm's source, which it reads without running it."""

import re

import griffe

EXAMPLE = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)
DATACLASS, FIELD = (
    griffe.ExprName(name, griffe.ExprName("dataclasses")) for name in ("dataclass", "field")
)


class Conventions(griffe.Extension):
    def on_instance(self, *, obj, **kwargs):
        """Fence the examples, since Markdown reads `>>>` as a quotation."""
        if obj.docstring:
            obj.docstring.value = EXAMPLE.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)

    def on_class_instance(self, *, cls, **kwargs):
        """A kernel is a dataclass without a decorator, and its fields are its signature."""
        if cls.path.startswith("jkm.kernels.") or cls.name == "RKHSFunction":
            cls.decorators.append(griffe.Decorator(DATACLASS, lineno=None, endlineno=None))

    def on_attribute_instance(self, *, attr, **kwargs):
        if isinstance(attr.value, griffe.ExprCall) and str(attr.value.function) == "static":
            attr.value.function = FIELD
