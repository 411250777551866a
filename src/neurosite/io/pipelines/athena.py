"""ADHD-200's Athena pipeline: `sfnwmrdaID_session_1_rest_2_ATLAS_TCs.1D`."""

import re
from dataclasses import replace

from neurosite.io.pipelines.base import ScanFile

FILE_NAME_PATTERN = re.compile(r"(sf?nwmrda)(\d+)(_session_(\d+)_rest_\d+)_(\w+)_TCs")


def parse_scan_path(file: ScanFile) -> ScanFile | None:
    if not (match := FILE_NAME_PATTERN.fullmatch(file.stem)):
        return None
    steps, subject, run, session, atlas = match.groups()
    return replace(
        file,
        pipeline="Athena",
        ids=(subject,),
        template=file.build_template(subject).replace(run, ""),
        run=run,
        session=session,
        variant={"filtering": steps, "atlas": atlas},
        preprocessing={"pipeline": "Athena", "strategy": steps, "atlas": atlas},
        orientation="time-by-region",
    )
