"""Helpers to run small evaluations and to parse their reports."""

import json
from contextlib import contextmanager
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import nibabel
import numpy as np

from neurosite.analyses.evaluation.run import evaluate
from neurosite.datasets.simulation import simulate

SPECIAL_NAMES = ("<b>x</b>", "=1+1", "$x$", "Zürich")
REGION_COUNT = 8
# Unsorted and different from the indices, so that confusing a label value with an index fails.
REGION_VALUES = (30, 10, 20, 80, 70, 60, 50, 40)
AFFINE = np.array([[-10.0, 0, 0, 35], [0, 10, 0, -50], [0, 0, 10, -10], [0, 0, 0, 1]])


def simulate_small_cohort(**settings):
    return simulate(
        **{"people": 48, "regions": REGION_COUNT, "volumes": 60, "effect": 1.5} | settings
    )


def assign_columns(cohort, **columns):
    return replace(cohort, people=cohort.people.assign(**columns))


def run_evaluation(cohort, directory, models="log-ridge", **options):
    return evaluate(cohort, models, out=directory, jobs=1, cache=False, **options)


def write_atlas(path):
    """Write an atlas in which region i is the voxels [i, 1:3, 1:3], and return `path`."""
    labels = np.zeros((REGION_COUNT, 4, 4), dtype=np.int16)
    labels[:, 1:3, 1:3] = np.array(REGION_VALUES)[:, None, None]
    nibabel.Nifti1Image(labels, AFFINE).to_filename(path)
    return path


@contextmanager
def edit_json(path):
    content = json.loads(path.read_bytes())
    yield content
    path.write_text(json.dumps(content))


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        if data.strip():
            self.texts.append(data.strip())


def read_figure_texts(path):
    return [node.text for node in ElementTree.parse(path).iterfind(".//{*}text")]
