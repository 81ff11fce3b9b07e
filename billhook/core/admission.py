"""Check labelled records one by one, and gather the good ones into a chunk."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from billhook.core.data.batch import Batch
from billhook.core.data.chunk import N_NOTES, NO_PAST, NONE, Chunk, Past
from billhook.core.data.labels import Classes, check_label, check_weight, label_key
from billhook.core.data.limits import MAX_CLASSES
from billhook.core.features.encode import Encoder, Features, encode
from billhook.core.features.keys import field_key
from billhook.core.model import Model
from billhook.core.report.types import Refusal
from billhook.errors import BadRecord

_PLAIN_NOTES = np.array([(number, 1.0, NONE, *NO_PAST) for number in range(MAX_CLASSES)])


def admit(
    model: Model,
    features: Batch | Sequence[Features],
    labels: Sequence[Any],
    weights: Sequence[Any] | None,
    pasts: Sequence[Past | None] | None,
) -> tuple[Chunk, Sequence[int], list[Refusal]]:
    """Return the records that `model` can learn, their places, and the refusals. Their new classes
    are noted in the model."""
    by_field = model.settings.specialists and model.settings.specialist_field
    if not (weights or pasts or by_field) and (known := model.classes.known(labels)):
        try:
            batch = features if isinstance(features, Batch) else encode(features, model.roles)
            return Chunk(batch, _PLAIN_NOTES.take(known, axis=0)), range(len(labels)), []
        except BadRecord:
            pass  # Below, it is found and the others are kept.
    records, encoder = None if isinstance(features, Batch) else features, Encoder(model.roles)
    classes, n_classes = model.classes, len(model.classes)
    kept, notes, refusals = [], list[float](), []
    for place, label in enumerate(labels):
        past = pasts and pasts[place]
        try:
            is_withdrawal = label is None and past and past.replaces is not None
            number = NONE if is_withdrawal else classes.find(label)
            weight = 1.0 if weights is None else check_weight(weights[place])
            # An implied label of a class that no true label has named rests on nothing.
            if not weight or (number == n_classes and past and past.is_implied):
                model.count_weightless()
                continue
            if records is not None:
                encoder.add(records[place])
        except BadRecord as error:
            refusals.append(Refusal(place, str(error)))
            continue
        if number == n_classes:
            classes.add(label)
            n_classes += 1
        kept.append(place)
        origin = _origin(model, records[place]) if by_field and records else NONE
        notes += number, max(weight, 1e-100), origin
        notes += _past(classes, past, number) if past else NO_PAST

    batch = features.take(kept) if isinstance(features, Batch) else encoder.batch()
    return Chunk(batch, np.array(notes, np.float64).reshape(-1, N_NOTES)), kept, refusals


def _past(classes: Classes, past: Past, number: int) -> tuple[float, ...]:
    chances = (p for label, p in past.probabilities.items() if classes.number_of(label) == number)
    served = classes.number_of(past.answer), next(chances, 0.0)
    is_scored = past.is_scored and not past.is_implied
    return classes.number_of(past.replaces), *served, is_scored, past.is_implied, 1.0


def _origin(model: Model, record: Features) -> int:
    """Return the specialist that the record's field names, or NONE if it names none."""
    path, value = model.settings.specialist_field, record
    for part in [path] if path in record else path.split("."):
        value = value.get(part) if isinstance(value, Mapping) else None  # type: ignore[assignment]
    try:
        key = field_key(label_key(check_label(value)))
    except BadRecord:
        return NONE
    return model.specialist_for(key)
