//! What Transformers gave for the same model, as `scripts/compare-decoding --record` wrote it down.

use super::*;

#[test]
fn each_method_writes_what_its_oracle_wrote() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("../../data/decoding.json")).unwrap();
    let server = Server::with_model(precise_model_file(), "");
    assert!(cases.len() >= 4);
    for case in cases {
        assert_eq!(server.generate(&case["request"])["tokens"], case["tokens"], "{}", case["name"]);
    }
}
