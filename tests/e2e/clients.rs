//! The installed Python client and the examples, from `tests/python`.

use std::process::Command;

use crate::support::*;

#[test]
fn the_python_client_and_the_examples_work() {
    let server = Server::configured("context = 256");
    let mut pytest = Command::new(repository().join("target/python/bin/python"));
    pytest.args(["-B", "-m", "pytest", "-p", "no:cacheprovider", "tests/python"]);
    pytest.current_dir(repository()).env("LOGITBOX_URL", format!("http://{}", server.address));
    let output = pytest.output().expect("scripts/test installs the client");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}
