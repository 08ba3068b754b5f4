import pytest

from katib_api.algorithms import ALGORITHMS, Feature, check_features
from katib_api.algorithms.early_stopping import STOPPERS
from katib_api.models.experiment import FeasibleSpace, Parameter
from katib_api.models.tuning import Algorithm, AlgorithmSetting, Objective
from tests.suggestion.study import categorical, double, when


def algorithm(name, *settings):
    pairs = [AlgorithmSetting(name=key, value=value) for key, value in settings]
    return Algorithm(algorithm_name=name, algorithm_settings=pairs)


@pytest.mark.parametrize("registry", [ALGORITHMS, STOPPERS])
def test_no_two_algorithms_share_a_name_or_an_alias(registry):
    for spec in registry.values():
        assert all(registry.find(name) is spec for name in (spec.name, *spec.aliases))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("bayesian", "bayesianoptimization"),
        ("bayesian-optimization", "bayesianoptimization"),
        ("TPE", "tpe"),
        ("CMA-ES", "cmaes"),
        ("multivariate_tpe", "multivariate-tpe"),
        ("grid_search", "grid"),
    ],
)
def test_an_obvious_name_is_taken_with_a_warning(typed, meant):
    [problem] = ALGORITHMS.check(algorithm(typed), [])

    assert ALGORITHMS.canonical_name(typed) == meant
    assert (problem.severity, problem.fix) == ("warning", f"Write {meant}.")


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("randon", 'Did you mean "random"?'),
        ("annealing", "Use one of: auto, random, grid, sobol, tpe, multivariate-tpe,"),
        ("annealing", "A plugin must be in katib-config, which names none."),
        ("enas", "is not built in yet. Katib's own image for it works as a plugin"),
        ("DARTS", "name it in katib-config"),
    ],
)
def test_an_unknown_name_is_refused(typed, advice):
    [problem] = ALGORITHMS.check(algorithm(typed), [])

    assert ALGORITHMS.canonical_name(typed) is None
    assert (problem.severity, problem.path) == ("error", ("algorithm", "algorithmName"))
    assert advice in str(problem)


@pytest.mark.parametrize(
    ("name", "setting", "value", "key", "advice"),
    [
        ("random", "random_state", "-1", "value", "0 or more"),
        ("random", "random_state", "1.5", "value", "whole number"),
        ("grid", "gamma", "0.5", "name", "random_state"),
        ("tpe", "gamma", "1", "value", "below 1"),
        ("tpe", "prior_weight", "inf", "value", "above 0"),
        ("tpe", "n_ei_candidates", "8", "name", '"n_EI_candidates"?'),
        ("multivariate-tpe", "n_EI_candidates", "8", "name", '"n_ei_candidates"?'),
        ("multivariate-tpe", "n_startup_trials", "-1", "value", "0 or more"),
        ("cmaes", "sigma", "0", "value", "above 0"),
        ("cmaes", "restart_strategy", "always", "value", "none, ipop or bipop"),
        ("bayesianoptimization", "base_estimator", "SVM", "value", "GP, RF, ET or GBRT"),
        ("bayesianoptimization", "acq_func", "", "value", "gp_hedge"),
    ],
)
def test_a_wrong_setting_is_refused_where_it_stands(name, setting, value, key, advice):
    [problem] = ALGORITHMS.check(algorithm(name, (setting, value)), [])

    assert (problem.severity, problem.path) == ("error", ("algorithm", "algorithmSettings", 0, key))
    assert advice in problem.fix


@pytest.mark.parametrize("name", ["cmaes", "sobol"])
def test_an_unknown_setting_that_katib_ignores_gets_a_warning(name):
    misspelt = algorithm(name, ("random_sate", "1"))
    [problem] = ALGORITHMS.check(misspelt, [])

    assert (problem.severity, problem.fix) == ("warning", 'Did you mean "random_state"?')
    assert ALGORITHMS[name].read_settings(misspelt).random_state is None


def test_the_last_of_two_values_counts():
    twice = algorithm("tpe", ("gamma", "0.1"), ("gamma", "0.5"))

    assert [problem.severity for problem in ALGORITHMS.check(twice, [])] == ["warning"]
    assert ALGORITHMS["tpe"].read_settings(twice).gamma == 0.5


def test_grid_needs_a_step_on_doubles():
    def parameter(kind, **space):
        space = FeasibleSpace(min="0", max="1", **space)
        return Parameter(name="x", parameter_type=kind, feasible_space=space)

    parameters = [parameter("int"), parameter("double", step="0.5"), parameter("double")]
    [problem] = ALGORITHMS.check(algorithm("grid"), parameters)

    assert problem.path == ("parameters", 2, "feasibleSpace")
    assert ALGORITHMS.check(algorithm("random"), parameters) == []


@pytest.mark.parametrize("registry", [ALGORITHMS, STOPPERS])
def test_a_plugins_name_and_settings_are_its_own(registry):
    plugins = {"mine", "tpe", "auto"}
    for name in plugins:
        assert registry.check(algorithm(name, ("anything", "goes")), plugins=plugins) == []

    [problem] = registry.check(algorithm("mime"), plugins=plugins)
    assert problem.fix == (
        'Did you mean "mine"? A plugin must be in katib-config, which has auto, mine, tpe.'
    )


@pytest.mark.parametrize(
    ("name", "needed"),
    [
        ("hyperband", ["resource_name", "r_l"]),
        ("pbt", ["suggestion_trial_dir", "n_population", "truncation_threshold"]),
    ],
)
def test_each_missing_setting_is_named(name, needed):
    problems = ALGORITHMS.check(algorithm(name), [])

    assert [p.message for p in problems] == [f"{name} needs the setting {n}" for n in needed]


@pytest.mark.parametrize(
    ("name", "setting", "value", "advice"),
    [
        ("hyperband", "resource_name", "epoch", 'Did you mean "epochs"?'),
        ("hyperband", "r_l", "0", "above 0"),
        ("hyperband", "eta", "1", "2 or more"),
        ("pbt", "suggestion_trial_dir", "checkpoints", "absolute path"),
        ("pbt", "suggestion_trial_dir", "/", "absolute path"),
        ("pbt", "n_population", "4", "from 5"),
        ("pbt", "truncation_threshold", "1.5", "from 0 to 1"),
        ("pbt", "resample_probability", "nan", "from 0 to 1"),
    ],
)
def test_one_wrong_setting_among_required_ones_is_one_error(name, setting, value, advice):
    right = {
        "hyperband": {"resource_name": "epochs", "r_l": "9"},
        "pbt": {"suggestion_trial_dir": "/c/", "n_population": "5", "truncation_threshold": "0.2"},
    }[name]
    space = FeasibleSpace(min="1", max="9")
    parameters = [Parameter(name="epochs", parameter_type="int", feasible_space=space)]
    wrong = right | {setting: value}
    [problem] = ALGORITHMS.check(algorithm(name, *wrong.items()), parameters)

    assert ALGORITHMS.check(algorithm(name, *right.items()), parameters) == []
    assert problem.path == ("algorithm", "algorithmSettings", list(wrong).index(setting), "value")
    assert advice in problem.fix


@pytest.mark.parametrize(
    ("named", "field", "advice"),
    [
        (algorithm("median-stop"), "algorithmName", "Write medianstop."),
        (algorithm("patience"), "algorithmName", "Use one of: auto, medianstop, asha"),
        (algorithm("auto", ("start_step", "2")), "algorithmSettings[0].name", "takes none"),
        (algorithm("medianstop", ("start_step", "0")), "algorithmSettings[0].value", "from 1"),
        (algorithm("asha", ("min_resources", "2")), "algorithmSettings[0].name", "min_resource"),
        (algorithm("asha", ("reduction_factor", "1")), "algorithmSettings[0].value", "2 or more"),
        (
            algorithm("asha", ("min_resource", "2"), ("start_step", "2")),
            "algorithmSettings[1].value",
            "Remove one",
        ),
    ],
)
def test_early_stopping_is_checked_alike(named, field, advice):
    [problem] = STOPPERS.check(named)

    assert problem.field == f"earlyStopping.{field}"
    assert advice in problem.fix


def features_refused(name, *used, plugins=()):
    when = {"parameter": "y", "values": ["1"]} if "when" in used else None
    parameter = Parameter(name="x", parameter_type="int", feasible_space={}, when=when)
    aim = {"type": "minimize", "objective_metric_name": "loss"}
    objective = Objective(
        **aim,
        additional_objectives=[aim] * ("objectives" in used),
        constraints=[{"metric_name": "size", "max": 1}] * ("constraints" in used),
    )
    problems = check_features(algorithm(name), [parameter], objective, "warm" in used, plugins)
    return list(map(str, problems))


def test_a_feature_is_refused_by_name_with_the_algorithms_that_have_all_in_use():
    able = ALGORITHMS.names(
        lambda spec: {Feature.CONDITIONS, Feature.CONSTRAINTS} <= {*spec.features}
    )

    assert features_refused("TPE", "when", "constraints") == [
        "objective.constraints: tpe cannot honour constraints. "
        f"Remove it, or use one of: {', '.join(able)}."
    ]
    assert {"auto", "random", "grid", "nsga2"} <= {*able} and "sobol" not in able


@pytest.mark.parametrize("feature", ["when", "objectives", "constraints", "warm"])
def test_auto_has_every_feature_and_a_plugin_has_none(feature):
    [refusal] = features_refused("auto", feature, plugins=["auto"])

    assert 'the plugin "auto" cannot honour' in refusal
    assert features_refused("auto", feature) == features_refused("unknown", feature) == []
    assert features_refused("mine", plugins=["mine"]) == []


@pytest.mark.parametrize(
    ("field", "entry", "feature"),
    [
        ("conditions", when("x", "kind", "a"), "conditional parameters"),
        ("additional_objectives", {"type": 1, "objective_metric_name": "m"}, "several objectives"),
        ("constraints", {"metric_name": "m", "max": 0}, "constraints"),
        ("borrowed", {"experiment": "earlier"}, "a warm start"),
    ],
)
def test_the_service_refuses_a_feature_too(new_study, field, entry, feature):
    study = new_study("cmaes", [categorical("kind", *"ab"), double("x", "0", "1")])
    study.features[field] = [entry]

    assert f"cmaes cannot honour {feature}" in study.refusal()
