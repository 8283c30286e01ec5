"""What older models kept only on their cards, moved on loading to where today's models keep it."""

from typing import Any

from jmllc.model.inputs.reading import Dialect, LabelLayout, Reading
from jmllc.options import spec_of


def reading_of(saved: dict[str, Any]) -> Reading:
    reading, data = saved["reading"], saved["card"]["data"]
    labels = LabelLayout(**reading["labels"])
    group, time = (reading.get(name, data.get(name)) for name in ("group_column", "time_column"))
    if (options := reading.get("options")) is None:  # format 1 saved only what the options did
        ignored = [name for name in saved["schema"]["passed_over"] if name not in (*labels.columns, group, time)]
        options = {"group": group, "time": time, "ignore": spec_of(ignored), "blank_labels": labels.blank}
        options["unlabelled"] = "drop" if labels.unlabelled == "drop" else None
    return Reading(Dialect(**reading["dialect"]), labels, options, group, time)
