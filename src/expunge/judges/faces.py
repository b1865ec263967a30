"""A face recogniser: YuNet finds the faces in an image, and SFace says whose they are."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from torch import Tensor

from ..errors import InputError, first_line

NAME = "SFace, on the faces that YuNet finds"
YUNET = "opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx"
SFACE = "opencv/face_recognition_sface", "face_recognition_sface_2021dec.onnx"
SAME_PERSON = 0.363  # the cosine that OpenCV gives for SFace
CONFIDENCE = 0.6
SIDE = 320  # YuNet was trained on faces of 10 to 300 pixels


def load_networks() -> tuple[Any, Any]:
    import cv2

    try:
        detector, recogniser = (hf_hub_download(*each) for each in (YUNET, SFACE))
    except OSError as error:
        raise InputError(f"cannot download the face recogniser: {first_line(error)}") from error
    finder = cv2.FaceDetectorYN.create(detector, "", (SIDE, SIDE), CONFIDENCE)
    return finder, cv2.FaceRecognizerSF.create(recogniser, "")


class FaceRecogniser:
    def __init__(self, references: Iterable[Tensor]) -> None:
        """The person is whoever has the largest face in most of `references`."""
        self.detector, self.recogniser = load_networks()
        if not (found := [faces[0] for faces in map(self.faces, references) if faces]):
            raise InputError("the face recogniser finds no face in the concept's images")
        faces = torch.stack(found)
        same = faces @ faces.T > SAME_PERSON
        self.person = F.normalize(faces[same[same.sum(dim=1).argmax()]].mean(dim=0), dim=0)

    def __call__(self, images: Tensor) -> Tensor:
        """Above zero if any face in the image is the person's."""
        cosines = [max((float(face @ self.person) for face in self.faces(image)), default=0.0) for image in images]
        return torch.tensor(cosines) - SAME_PERSON

    def faces(self, image: Tensor) -> list[Tensor]:
        """Unit vectors, of the largest face first."""
        scaled = F.interpolate(image[None].float(), SIDE, mode="bilinear", antialias=True)[0].round().byte()
        pixels = np.ascontiguousarray(scaled.flip(0).permute(1, 2, 0).numpy())  # OpenCV's order
        boxes = self.detector.detect(pixels)[1]
        largest_first = sorted([] if boxes is None else boxes, key=lambda box: -box[2] * box[3])
        vectors = (self.recogniser.feature(self.recogniser.alignCrop(pixels, box)) for box in largest_first)
        return [F.normalize(torch.tensor(each).flatten(), dim=0) for each in vectors]
