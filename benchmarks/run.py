"""Benchmarks. Run them on a quiet machine:

    python benchmarks/run.py PART... [--abide DIRECTORY]

DIRECTORY is ABIDE in the bucket's layout, with cc200, ho and aal. Without it, only the parts that
can use simulated data run.
"""

import argparse
import functools
import http.server
import os
import shutil
import tempfile
import threading
import time
from itertools import count
from pathlib import Path

import joblib
import numpy as np
import plain
from measure import run_neurosite, run_python

import neurosite as ns
from neurosite.execution.tasks import limit_model_threads
from neurosite.models.base import EpochCallback

BATCH_SIZES = {"msainn": 10, "msainn-mlp": 10, "sae": 128}
DENSE_MODELS = ("msainn-mlp", "sae", "vae", "heinsfeld", "diagnet", "saenet")
API = "import neurosite as ns; ns.evaluate({}, cache=False)"


class Benchmarks:
    def __init__(self, abide, scratch, models):
        self.abide, self.scratch, self.counter, self.models = abide, scratch, count(), models
        os.environ["NEUROSITE_CACHE"] = str(scratch / "cache")

    def find_view(self, name):
        if not self.abide:
            raise SystemExit("This part needs --abide.")
        return next(self.abide.glob(f"Outputs/*/*/rois_{name}"))

    def make_output_path(self):
        return self.scratch / f"out-{next(self.counter)}"

    def evaluate(self, data, *options, **keywords):
        return run_neurosite(
            "evaluate", data, "--out", self.make_output_path(), "--no-report", *options, **keywords
        )

    def evaluate_with_empty_cache(self, data):
        shutil.rmtree(os.environ["NEUROSITE_CACHE"], ignore_errors=True)
        return self.evaluate(data)

    def write_simulated_cohort(self, subject_count, region_count, sample=0):
        """Write a simulated cohort as text files, and return their directory."""
        cohort = ns.simulate(people=subject_count, regions=region_count, volumes=150, sample=sample)
        directory = self.make_output_path()
        directory.mkdir()
        header = "\t".join(f"area{region}" for region in range(region_count))
        for subject, scan in zip(cohort.subjects, cohort.views[0].scans, strict=True):
            np.savetxt(
                directory / f"{subject}.tsv",
                scan.read()[0],
                "%.5f",
                "\t",
                header=header,
                comments="",
            )
        cohort.people[["subject", "site", "label", "age"]].to_csv(
            directory / "participants.csv", index=False
        )
        return directory

    def default(self):
        """The default model against nilearn's recipe."""
        data = self.find_view("cc200")
        modes = {
            "from text": lambda: self.evaluate(data, "--no-cache"),
            "from text, filling the cache": lambda: self.evaluate_with_empty_cache(data),
            "warm cache": lambda: self.evaluate(data),
        }

        def run_three_rounds():
            return [{name: run() for name, run in modes.items()} for _ in range(3)]

        rounds = run_three_rounds()  # before and after the reference, since timings drift
        reference = float(run_python(plain.__file__, data).output.split()[0])
        rounds += run_three_rounds()
        print(f"nilearn's recipe: {reference:.0f} s")
        runs = {
            name: sorted((timings[name] for timings in rounds), key=lambda run: run.seconds)[3]
            for name in modes
        }
        runs["tangent, from text"] = self.evaluate(data, "--no-cache", "--model", "tangent")
        for name, run in runs.items():
            print(f"{name}: {run}, {reference / run.seconds:.0f} times as fast")
        permuted = self.evaluate(data, "--permutations", 1000)
        ratio = permuted.seconds / runs["warm cache"].seconds
        print(f"1000 permutations: {permuted}, {ratio:.1f} warm runs")
        print(f"memory: {self.evaluate(data, '--no-cache', memory=True).gigabytes:.2f} GB")

    def contrast(self):
        """Edge-wise permutations against nilearn's, and memory as their number grows."""

        def run(permutations, **keywords):
            options = (
                "--out",
                self.make_output_path(),
                "--no-report",
                "--permutations",
                permutations,
            )
            return run_neurosite("contrast", self.find_view("cc200"), *options, **keywords)

        run(19)
        reference, actual = plain.time_permuted_ols(5000), run(5000)
        print(f"{actual} against {reference:.0f} s, {reference / actual.seconds:.0f} times as fast")
        for permutations in (5000, 20_000):
            print(f"{permutations} permutations: {run(permutations, memory=True).gigabytes:.2f} GB")

    def epochs(self):
        """An epoch of each of ten folds, against plain PyTorch."""
        for subject_count, region_count in [(931, 200), (500, 130)]:
            for name, batch in BATCH_SIZES.items():
                reference = plain.time_epoch(name, subject_count, region_count, batch)
                actual = time_parallel_epochs(name, subject_count, region_count)
                print(
                    f"{name}, {subject_count} participants, {region_count} regions: "
                    f"{actual:.2f} s against {reference:.1f} s, "
                    f"{reference / actual:.1f} times as fast"
                )

    def preparation(self):
        """The fraction of a default fit spent on site features, neighbours and the mask."""
        from neurosite.models.neural.autoencoders import MaskedAutoencoder

        steps = {
            "msainn-mlp": [(ns.MSAINN, "_compute_site_features")],
            "sae": [(MaskedAutoencoder, "find_neighbors"), (MaskedAutoencoder, "_select_edges")],
        }
        cohort = ns.load_cohort(self.find_view("cc200"))
        for name, parts in steps.items():
            model, durations = ns.make_model(name), []
            for owner, step in parts:
                setattr(owner, step, add_timer(getattr(owner, step), durations))
            X = ns.feature_matrix(cohort, model)
            with limit_model_threads(model, 1):
                add_timer(model.fit, durations)(X, cohort.labels, cohort.sites, cohort.phenotypes)
            print(f"{name}: {sum(durations[:-1]) / durations[-1]:.1%} of {durations[-1]:.0f} s")

    def commands(self):
        """Every command, and the Python interface, on cohorts of several sizes."""
        print(f"--help: {run_neurosite('--help')}; models: {run_neurosite('models')}")
        print(f"demo: {run_neurosite('demo', '--out', self.make_output_path())}")
        cohorts = {"80 participants, 50 regions": (small := self.write_simulated_cohort(80, 50))}
        cohorts |= {name: self.find_view(name) for name in ("cc200", "ho") if self.abide}
        for name, data in cohorts.items():
            new = self.write_simulated_cohort(80, 50, sample=1) if data == small else None
            for interface, runs in self._commands(data, new).items():
                print(
                    f"{name}, {interface}:", "; ".join(f"{job} {run}" for job, run in runs.items())
                )
        for study in ("msainn", "mixup", "field"):
            run = run_neurosite(
                "reproduce", study, small, "--quick", "--out", self.make_output_path()
            )
            print(f"reproduce {study} --quick, 80 participants: {run}")
        if self.abide:
            print(f"fetch, from this machine: {self._fetch()}")

    def _commands(self, data, new):
        """With a warm cache and no report. Without a `new` cohort, NYU's subjects are held out."""
        model, first, second = (
            self.make_output_path(),
            self.make_output_path(),
            self.make_output_path(),
        )
        old, held_out = ((), ()) if new else (("--where", "site!=NYU"), ("--where", "site=NYU"))

        def run(*arguments):
            suffix = ".npz" * (arguments[0] == "export")
            return run_neurosite(*arguments, "--out", self.make_output_path().with_suffix(suffix))

        def call(code):
            return run_python("-c", f"import neurosite as ns; {code}")

        run_neurosite("evaluate", data, "--out", second, "--no-report", "--set", "penalty=9")
        shell = {
            "check": run_neurosite("check", data),
            "evaluate": run_neurosite("evaluate", data, "--out", first, "--no-report"),
            "report": run_neurosite("report", first),
            "train": run_neurosite("train", data, *old, "--out", model),
            "predict": run("predict", model, new or data),
            "validate": run("validate", model, new or data, *held_out, "--no-report"),
            "compare": run("compare", first, second),
            "contrast": run("contrast", data, "--no-report"),
            "export": run("export", data),
        }
        scans, where = repr(str(data)), list(held_out[1:])
        calls = {
            "evaluate": f"ns.evaluate({scans})",
            "validate": f"ns.validate({str(model)!r}, {str(new or data)!r}, where={where})",
            "compare": f"ns.compare({[str(first), str(second)]})",
            "contrast": f"ns.contrast({scans})",
            "export": f"ns.export({scans}, {str(self.make_output_path().with_suffix('.npz'))!r})",
        }
        return {"shell": shell, "Python": {job: call(code) for job, code in calls.items()}}

    def _fetch(self):
        class QuietHandler(http.server.SimpleHTTPRequestHandler):
            def log_message(self, *_):
                pass

        handler = functools.partial(QuietHandler, directory=self.abide)
        with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            address = f"http://127.0.0.1:{server.server_port}"
            run = run_neurosite("fetch", "abide", self.make_output_path(), "--base-url", address)
            server.shutdown()
        return run

    def memory(self):
        """Each network on cc200: two epochs, with every core at work."""
        for name in self.models or ("msainn", "msainn-cnn2d", "msainn-log", *DENSE_MODELS):
            splits = self.make_output_path().with_suffix(".csv")
            subjects = ns.load_cohort(self.find_view("cc200")).subjects
            lines = (f"0,{row % 10},{name}" for row, name in enumerate(subjects) if row % 10 < 2)
            splits.write_text("\n".join(["repeat,fold,subject", *lines]))
            options = "--model", name, "--set", "epochs=2", "--splits", splits
            run = self.evaluate(self.find_view("cc200"), *options, memory=True)
            print(f"{name}: {run.gigabytes:.2f} GB")

    def scale(self):
        """The default evaluation of large simulated cohorts."""
        for subject_count, region_count in [(10_000, 200), (1000, 1000)]:
            size = f"people={subject_count}, regions={region_count}"
            cohort = f"ns.simulate({size}, sites=20, volumes=150)"
            run = run_python("-c", API.format(cohort), memory=True)
            print(f"{subject_count} participants, {region_count} regions: {run}")

    def growth(self):
        """Milliseconds per subject, which are constant if the cost is linear."""
        from neurosite.io.reading import read_cohort

        for subject_count in (500, 2000, 4000):
            data, start = self.write_simulated_cohort(subject_count, 60), time.perf_counter()
            cohort = read_cohort(data)
            for scan in cohort.views[0].scans:
                scan.read()
            read_time = time.perf_counter()
            ns.feature_matrix(cohort, ns.make_model("log-ridge"), cache=False)
            seconds = {"reading": read_time - start, "connectomes": time.perf_counter() - read_time}
            seconds["an epoch of msainn"] = time_one_epoch("msainn", subject_count, 60)
            print(
                f"{subject_count} participants:",
                "; ".join(f"{k} {1e3 * s / subject_count:.2f} ms" for k, s in seconds.items()),
            )

    def span(self):
        """The AUC of dense networks in the span, minus that at full width, on ho."""
        cohort = ns.load_cohort(self.find_view("ho"))
        for name in self.models or DENSE_MODELS:
            # At their 25 epochs, these two would take longer than all the others together.
            model = ns.make_model(name, **{"epochs": 10} if name in ("diagnet", "saenet") else {})
            models = {"span": model, "full": model.with_settings(full_width=True)}
            result = ns.evaluate(cohort, models, baseline=False)
            difference = result.metrics["span"]["comparisons"]["full"]["auc"]
            print(
                name,
                result.summary()["auc"].round(3).to_dict(),
                {k: round(v, 3) for k, v in difference.items()},
            )


def add_timer(function, durations):
    def call(*arguments):
        start = time.perf_counter()
        result = function(*arguments)
        durations.append(time.perf_counter() - start)
        return result

    return call


class EpochTimer(EpochCallback):
    def record_scores(self, prepare, score):
        self.scores.append(time.perf_counter())


def time_one_epoch(name, subject_count, region_count):
    """Return the median seconds of an epoch on one core, with augmentation and batching."""
    cohort = ns.simulate(people=subject_count, regions=region_count, sites=17)
    model = ns.make_model(
        name, epochs=4 if name == "sae" else 8, batch_size=BATCH_SIZES[name], device="cpu"
    )
    X, timer = ns.feature_matrix(cohort, model), EpochTimer(None)
    with limit_model_threads(model, 1):
        model.fit(X, cohort.labels, cohort.sites, cohort.phenotypes, watcher=timer)
    return np.median(np.diff(timer.scores))


def time_parallel_epochs(name, subject_count, region_count):
    """Return the seconds for an epoch of ten folds that run in parallel, as in `evaluate`."""
    core_count = min(joblib.cpu_count(), plain.FOLDS)
    timings = joblib.Parallel(core_count)(
        joblib.delayed(time_one_epoch)(name, subject_count, region_count) for _ in range(core_count)
    )
    return np.mean(timings) * plain.FOLDS / core_count


if __name__ == "__main__":
    parts = ["default", "epochs", "preparation", "commands", "memory", "scale", "growth", "span"]
    parts += ["contrast"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--abide", type=Path)
    parser.add_argument("--model", action="append", help="for memory and span: only these")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        benchmarks = Benchmarks(arguments.abide, Path(scratch), arguments.model)
        for part in arguments.parts:
            print(f"\n{getattr(benchmarks, part).__doc__}", flush=True)
            getattr(benchmarks, part)()
