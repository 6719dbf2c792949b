"""pin.json: the pinned stack and the evidence for it."""

import copy
from typing import Literal

from envbuilder.matrix.spec.fields import ImageName, Name
from envbuilder.results.records import Device
from envbuilder.util.files import FrozenModel, VersionedModel

PIN_FILE = "pin.json"


class Evidence(FrozenModel):
    arch: str
    workload: Name
    result: Literal["pass", "predicted", "fail"]
    devices: tuple[Device, ...] = ()


class ImageCheck(FrozenModel):
    built: bool = False
    passed_on_cpu: tuple[str, ...] = ()
    passed_on_gpu: tuple[Evidence, ...] = ()
    not_run: tuple[str, ...] = ()

    @property
    def summary(self) -> str:
        if not self.built:
            return "The image has not been built, so it has not run on a GPU."
        sentences = ["The image was built, and has exactly the locked versions."]
        if self.passed_on_cpu:
            sentences.append(f"In it, {', '.join(self.passed_on_cpu)} passed on the CPU.")
        on_gpu = [f"In it, {evidence.workload} passed on {evidence.arch}." for evidence in self.passed_on_gpu]
        sentences += on_gpu or ["The image itself has not run on a GPU."]
        if self.not_run:
            sentences.append(f"Not run in it: {', '.join(self.not_run)}.")
        return " ".join(sentences)


class Pin(VersionedModel):
    stack: Name
    lock_digest: str
    base: ImageName
    archs: tuple[str, ...]
    workloads: tuple[Name, ...]
    # The user's commands, by digest only: a command may contain a token, and pins are shared.
    commands: dict[Name, str] = {}
    predicted: bool
    evidence: tuple[Evidence, ...]
    oldest_driver: str | None
    image: ImageCheck = ImageCheck()
    image_ran_on_gpu: bool = False
    # A digest of each of the directory's other files.
    files: dict[str, str] = {}
    written: str

    def with_image_check(self, check: ImageCheck) -> Pin:
        return copy.replace(self, image=check, image_ran_on_gpu=bool(check.passed_on_gpu))
