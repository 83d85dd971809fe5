//! The formats of saved fits.

use serde::{Serialize, de::DeserializeOwned};
use std::fmt::Debug;
use thalweg::Optimizer;
use thalweg::models::{Fit, LinearRegression, Network, NetworkFit};

/// Compares the `Debug` forms, since NaN is not equal to itself.
fn assert_round_trips<F: Serialize + DeserializeOwned + Debug>(fit: &F) {
    let from_json: F = serde_json::from_value(serde_json::to_value(fit).unwrap()).unwrap();
    let mut buffer = [0; 1024];
    let from_bytes: F =
        postcard::from_bytes(postcard::to_slice(fit, &mut buffer).unwrap()).unwrap();
    for loaded in [from_json, from_bytes] {
        assert_eq!(format!("{loaded:?}"), format!("{fit:?}"));
    }
}

#[test]
fn non_finite_fields_round_trip_through_json_and_postcard() {
    let (xs, ys) = ([0.0, 1.0, 2.0, 3.0], [1.0, 3.0, 4.0, 8.0]);
    let mut linear = LinearRegression::new(&xs, 1, &ys).unwrap().fit(Optimizer::auto()).unwrap();
    let network = Network::regressor(&[0.0_f32, 1.0], 1, &[1.0, 2.0]).unwrap().hidden([2]);
    let mut network = network.fit(Optimizer::adam(0.1).max_epochs(1)).unwrap();
    for number in [f64::INFINITY, f64::NEG_INFINITY, f64::NAN] {
        linear.solution.value = number;
        linear.solution.evidence.as_mut().unwrap().distance = number;
        linear.weights[0] = number;
        assert_round_trips(&linear);
        network.solution.gradient_norm = number as f32;
        network.solution.x[0] = number as f32;
        assert_round_trips(&network);
    }
}

#[test]
fn null_from_an_earlier_release_loads() {
    let solution = r#""value":null,"gradient_norm":0,"iterations":7,"evaluations":9,"stop":"stationary","evidence":[null,0.0,0.0,0]"#;
    let text = format!(
        r#"{{"version":1,"link":"identity","weights":[2.0],"intercepts":[1.0],"x":[null,1.0],{solution}}}"#
    );
    let fit: Fit = serde_json::from_str(&text).unwrap();
    assert_eq!(fit.predict(&[3.0]).unwrap(), [7.0]);
    assert_eq!(fit.solution.value, f64::INFINITY);
    assert_eq!(fit.solution.evidence.unwrap().distance, f64::INFINITY);
    assert!(fit.solution.x[0].is_nan());
    assert!(serde_json::from_str::<Fit>(&text.replace("2.0", r#""two""#)).is_err());
    assert!(serde_json::from_str::<Fit<f32>>(&text.replace("2.0", "1e300")).is_err());

    let text = format!(
        r#"{{"version":1,"link":"identity","activation":"relu","widths":[1,1],"centres":[0.0],"scales":[1.0],
        "target":[0.0,1.0],"x":[2.0,1.0],{solution}}}"#
    );
    let fit: NetworkFit = serde_json::from_str(&text).unwrap();
    assert_eq!(fit.predict(&[3.0]).unwrap(), [7.0]);
    assert_eq!(fit.solution.value, f64::INFINITY);
}

fn to_postcard(value: &impl Serialize) -> Vec<u8> {
    postcard::to_slice(value, &mut [0; 1024]).unwrap().to_vec()
}

/// The JSON of a version 1 fit after it has been loaded and saved again.
fn upgrade_json(version_1: &str, has_fixed_variables: bool) -> serde_json::Value {
    let mut json: serde_json::Value = serde_json::from_str(version_1).unwrap();
    json["version"] = 2.into();
    json["method"] = "".into();
    if has_fixed_variables {
        json["fixed_variables"] = serde_json::json!([]);
    }
    json
}

#[test]
fn version_1_linear_fit_loads_every_field_from_json_and_postcard() {
    let text = include_str!("../data/fit_v1.json");
    let from_json: Fit = serde_json::from_str(text).unwrap();
    assert_eq!(serde_json::to_value(&from_json).unwrap(), upgrade_json(text, true));

    // postcard encodes a struct as the tuple of its fields. The value after the fit must stay unread.
    let x = &from_json.solution.x[..];
    let model = (1_u32, "log", &x[..1], &x[1..]);
    // Without its feature `float_roundtrip`, serde_json reads 1e-24 with an error in the last digit.
    let reduction: f64 = serde_json::from_str("1e-24").unwrap();
    let evidence = Some((1e-12, reduction, 1e-17, 0_usize));
    let solution = (x, 0.3, 1e-15, 4_u64, 5_u64, "stationary", evidence);
    let bytes = to_postcard(&(model, solution, "next"));
    let (from_bytes, next): (Fit, String) = postcard::from_bytes(&bytes).unwrap();
    assert_eq!(from_bytes, from_json);
    assert_eq!(next, "next");
}

#[test]
fn version_1_network_loads_every_field_from_json_and_postcard() {
    let text = r#"{"version":1,"link":"identity","activation":"tanh","widths":[1,1],"centres":[4.0],"scales":[0.5],
        "target":[3.0,8.0],"x":[2.0,1.0],"value":0.25,"gradient_norm":0.125,"iterations":7,"evaluations":9,
        "stop":"max_epochs","evidence":null}"#;
    let from_json: NetworkFit = serde_json::from_str(text).unwrap();
    assert_eq!(serde_json::to_value(&from_json).unwrap(), upgrade_json(text, false));

    let model = (1_u32, "identity", "tanh", vec![1_usize, 1], vec![4.0], vec![0.5], (3.0, 8.0));
    let solution = (vec![2.0, 1.0], 0.25, 0.125, 7_u64, 9_u64, "max_epochs", None::<()>);
    let bytes = to_postcard(&(model, solution));
    assert_eq!(postcard::from_bytes::<NetworkFit>(&bytes).unwrap(), from_json);
}

#[test]
fn method_and_fixed_variables_are_saved_and_validated() {
    let model = LinearRegression::new(&[0.0, 1.0, 2.0, 3.0], 1, &[1.0, 3.0, 4.0, 8.0]).unwrap();
    let fit = model.fit(Optimizer::auto().fix(1, 0.5)).unwrap();
    assert_round_trips(&fit);

    let mut json = serde_json::to_value(&fit).unwrap();
    assert_eq!(json["link"], "identity");
    assert_eq!(json["method"], "newton");
    assert_eq!(json["fixed_variables"], serde_json::json!([1]));
    json["fixed_variables"][0] = 2.into();
    let error = serde_json::from_value::<Fit>(json).unwrap_err();
    assert!(error.to_string().contains("damaged"), "{error}");
}

#[test]
fn later_version_is_refused() {
    let text = include_str!("../data/fit_v1.json").replace(r#""version":1"#, r#""version":3"#);
    let error = serde_json::from_str::<Fit>(&text).unwrap_err();
    assert!(error.to_string().contains("format version 3"), "{error}");

    let fit: Fit = serde_json::from_str(include_str!("../data/fit_v1.json")).unwrap();
    let mut bytes = to_postcard(&fit);
    bytes[0] = 3;
    assert!(postcard::from_bytes::<Fit>(&bytes).is_err());
}
