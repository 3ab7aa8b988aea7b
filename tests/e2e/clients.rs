//! Real clients, from `tests/python` and `tests/node`.

use std::process::Command;

use sha2::{Digest, Sha256};

use crate::support::*;

/// Gives the tests an open server, and a small one with the key `secret` and a model that is missing.
fn run(tests: &mut Command) {
    let open = Server::configured("context = 256");
    let hash = hex::encode(Sha256::digest("secret"));
    let guarded = Server::configured(&format!(
        "parallel = 1\nqueue = 0\n[[models]]\nname = 'missing'\nsource = './missing.gguf'\n\
         [plugins]\nallow = ['json', 'min-tokens']\n\
         [[keys]]\nname = 'a'\nsha256 = '{hash}'\nplugins = ['min-tokens']"
    ));
    tests.current_dir(repository()).env("LOGITBOX_URL", format!("http://{}", open.address));
    tests.env("GUARDED_URL", format!("http://{}", guarded.address));
    let output = tests.output().expect("scripts/test installs the clients");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

#[test]
fn the_python_clients_and_the_examples_work() {
    let mut pytest = Command::new(repository().join("target/python/bin/python"));
    run(pytest.args(["-B", "-m", "pytest", "-p", "no:cacheprovider", "tests/python"]));
}

#[test]
fn the_node_client_works() {
    run(Command::new("node").args(["--test", "tests/node/openai.test.mjs"]));
}
