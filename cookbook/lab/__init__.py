"""What notebooks need besides the API: demo data, tables, plots, controls and their record.

Each name is imported when it is first used, so a chapter needs only its own packages.
"""

from importlib import import_module

# The sections of docs/lab.md, each with its modules and their public names.
TOPICS: dict[str, dict[str, tuple[str, ...]]] = {
    "Running a chapter": {"chapter": ("write_inputs", "command", "command_line", "record")},
    "Data": {
        "datasets": (
            *("photo_folder", "library_folder", "sample_photos", "sample_captions"),
            *("captioned_photos", "labelled_photos", "demo_subjects", "face_folder", "mix_gallery"),
        ),
        "rerank_trial": ("stamped_photos",),
        "sequences": ("sequence_folders",),
        "clips": ("Clips",),
    },
    "Models": {
        "models": (
            *("Model", "cached_bundle", "planned_bundle", "two_towers", "checkpoint_folder"),
            *("snapshot_of", "run", "embed"),
        ),
    },
    "Measuring": {"measures": ("share", "difference", "cosines", "timings")},
    "Showing": {
        "display": ("table", "show_photos", "control", "search_box"),
        "plots": ("plot_bars", "plot_curves", "plot_histograms", "plot_scan", "show_pictures"),
    },
    "Experiments": {
        "models": ("parity",),
        "arm": ("hard_swish_on_arm",),
        "app": ("build_app",),
        "face_trials": ("pair_scores", "group_photo"),
        "native": ("classify_in_cpp",),
        "int8_trial": ("Samples", "int8_on_runtimes"),
        "rerank_trial": ("Album",),
        "tracker_trial": ("score_tracker",),
        "split_trials": ("SplitServer",),
    },
}
_MODULES = {
    name: module for topic in TOPICS.values() for module, names in topic.items() for name in names
}

__all__ = [*_MODULES]


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'cookbook.lab' has no attribute '{name}'")
    return getattr(import_module(f"cookbook.lab.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
