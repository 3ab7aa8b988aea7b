//! The cache of compiled plugins on a bad day. `models.rs` does the same to the models' store.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::*;

/// Runs a plugin from a shell that has done `setup`.
fn run(home: &Path, setup: &str) -> Command {
    let mut command = Command::new("sh");
    command.args([
        "-c",
        &format!("{setup}\nexec \"$@\""),
        "sh",
        env!("CARGO_BIN_EXE_logitbox"),
        "run",
        "--raw",
    ]);
    // From a file, so that its code is needed both before and after its snapshot.
    let plugin =
        format!("{}={}", built_plugin("scripted").display(), scripted(&[" the"])["params"]);
    command.args(["--plugin", &plugin, "--temperature", "0", "--max-tokens", "1"]);
    command
        .args(["--threads", "1", "--model"])
        .arg(model_file())
        .arg(FRANCE)
        .env("LOGITBOX_HOME", home);
    command
}

#[track_caller]
fn assert_right(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), "the", "{stderr}");
    stderr
}

fn cached(home: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(home.join("compiled")).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

fn cached_as(home: &Path, extension: &str) -> Vec<PathBuf> {
    cached(home).into_iter().filter(|file| file.extension().unwrap() == extension).collect()
}

#[test]
fn a_full_or_unwritable_cache_costs_only_time() {
    const FULL: &str = "trap '' XFSZ; ulimit -f 100";
    let home = tempfile::tempdir().unwrap();
    assert!(assert_right(&mut run(home.path(), FULL)).contains("cannot cache"));
    assert_eq!(cached(home.path()), [] as [PathBuf; 0]);
    // What is there already is still used, and still checked.
    assert_right(&mut run(home.path(), ""));
    assert!(!assert_right(&mut run(home.path(), FULL)).contains("cannot cache"));
    std::fs::write(&cached_as(home.path(), "cwasm")[0], vec![0; 1 << 20]).unwrap();
    assert!(assert_right(&mut run(home.path(), FULL)).contains("damaged"));
    // Not even root can write under a file.
    let blocked = home.path().join("file");
    std::fs::write(&blocked, "").unwrap();
    assert!(assert_right(&mut run(&blocked, "")).contains("cannot cache"));
}

#[test]
fn a_process_that_dies_while_it_writes_leaves_nothing_that_is_used() {
    let home = tempfile::tempdir().unwrap();
    let died = run(home.path(), "ulimit -c 0; ulimit -f 100").output().unwrap();
    assert_eq!((died.status.code(), cached(home.path()).len()), (None, 1));
    let mut killed = run(home.path(), "").stdout(Stdio::null()).spawn().unwrap();
    eventually(|| (cached(home.path()).len() > 1).then_some(()));
    killed.kill().unwrap();
    killed.wait().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| assert_right(&mut run(home.path(), "")));
        assert_right(&mut run(home.path(), ""));
    });
}

#[test]
fn damaged_or_swapped_code_is_never_run() {
    let (home, mut random) = (tempfile::tempdir().unwrap(), ChaCha8Rng::seed_from_u64(0));
    assert_right(&mut run(home.path(), ""));
    let files = cached_as(home.path(), "cwasm");
    for (damage, file) in (0..3).flat_map(|damage| files.iter().map(move |file| (damage, file))) {
        let mut bytes = std::fs::read(file).unwrap();
        let place = random.random_range(0..bytes.len());
        match damage {
            0 => bytes[place] ^= 1,
            1 => bytes.truncate(place),
            _ => bytes = std::fs::read(files.iter().find(|other| *other != file).unwrap()).unwrap(),
        }
        std::fs::write(file, bytes).unwrap();
        assert!(assert_right(&mut run(home.path(), "")).contains("damaged"));
    }
}

#[test]
fn stored_functions_are_read_for_the_next_compilation_and_damaged_ones_are_never_run() {
    let home = tempfile::tempdir().unwrap();
    assert_right(&mut run(home.path(), ""));
    let [functions] = &cached_as(home.path(), "functions")[..] else {
        panic!("one plugin has one file")
    };
    let compile_again = || {
        cached_as(home.path(), "cwasm").iter().for_each(|file| std::fs::remove_file(file).unwrap());
        assert_right(&mut run(home.path(), ""))
    };
    assert!(!compile_again().contains("damaged"));
    let mut bytes = std::fs::read(functions).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    std::fs::write(functions, bytes).unwrap();
    assert!(compile_again().contains("damaged"));
}

#[test]
fn damage_after_the_load_does_not_reach_a_running_server() {
    let home = tempfile::tempdir().unwrap();
    let file = ConfigFile::new(model_file(), "[plugins]\nallow = ['ban-phrases']");
    let server = Server::spawn(file.serve().env("LOGITBOX_HOME", home.path()));
    let ban = plugin("ban-phrases", json!({"phrases": ["Paris"]}));
    let request = json!({"prompt": FRANCE, "temperature": 0, "max_tokens": 1, "plugins": [ban]});
    assert_eq!(cached_as(home.path(), "cwasm").len(), 2);
    for file in cached(home.path()) {
        // In place, as `cp` does it.
        std::fs::write(&file, vec![0; file.metadata().unwrap().len() as usize]).unwrap();
    }
    assert_eq!(server.generate(&request)["text"], " the");
}
