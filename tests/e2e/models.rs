//! Fetching and importing, against a hub on loopback.

use std::path::PathBuf;
use std::process::Stdio;

use crate::support::hub::Fault;
use crate::support::machine::{Machine, files_under, gguf_repository};
use crate::support::tiny_model::{self, Kind};
use crate::support::*;

#[test]
fn a_hub_id_and_a_folder_give_one_file_which_then_needs_no_hub() {
    let files = checkpoint::files(json!({}));
    let machine = Machine::new(files.clone());
    let fetched = succeeds(&mut machine.pull("test/model"));

    // As Windows would save it, under a name with a space and accents.
    let folder = machine.home.path().join("modèle copié");
    let mut saved = files;
    for (_, bytes) in saved.iter_mut().filter(|(name, _)| !name.ends_with(".safetensors")) {
        *bytes = format!("\u{feff}{}", str::from_utf8(bytes).unwrap().replace('\n', "\r\n")).into();
    }
    checkpoint::save(&saved, &folder);
    let imported = succeeds(&mut machine.pull(&folder));
    assert!(std::fs::read(fetched.trim()).unwrap() == std::fs::read(imported.trim()).unwrap());

    // The first merge is `a b`, so the space stays a token of its own; `c` falls back to its byte.
    let tokens = load(fetched.trim().as_ref()).tokenizer().tokenize("ab ac");
    assert_eq!(tokens.unwrap(), [1, 259, 263, 262, 3 + u32::from(b'c')]);

    let mut offline = logitbox();
    machine.on(&mut offline).args(["run", "--model", "test/model", "--max-tokens", "3", "a"]);
    drop(machine.hub);
    succeeds(&mut offline);
}

#[test]
fn a_mirror_that_cannot_list_the_commit_it_names_gives_its_main_branch() {
    let machine = Machine::new(gguf_repository(&["m.gguf"]));
    machine.hub.set_fault(Fault::NamesALostCommit);
    let fetched = std::fs::read(succeeds(&mut machine.pull("test/model")).trim()).unwrap();
    assert!(fetched == std::fs::read(tiny_model::write(Kind::Plain)).unwrap());
}

#[test]
fn a_changed_folder_is_imported_again() {
    let machine = Machine::new(Default::default());
    let folder = machine.home.path().join("folder");
    checkpoint::save(&checkpoint::files(json!({})), &folder);
    let first = succeeds(&mut machine.pull(&folder));
    assert_eq!(succeeds(&mut machine.pull(&folder)), first);
    checkpoint::save(&checkpoint::files(json!({"rope_theta": 500})), &folder);
    assert_ne!(succeeds(&mut machine.pull(&folder)), first);
}

#[test]
fn a_gguf_repository_is_chosen_from_by_its_tag() {
    let machine =
        Machine::new(gguf_repository(&["m-Q4_K_M.gguf", "sub dir/m.f16.gguf", "m-BF16.gguf"]));
    assert!(succeeds(&mut machine.pull("test/model:q4_k_m")).trim().ends_with("m-Q4_K_M.gguf"));
    assert!(succeeds(&mut machine.pull("test/model:F16")).trim().ends_with("m.f16.gguf"));
    assert_eq!(machine.hub.downloads().len(), 2);
    fails(&mut machine.pull("test/model:Q8_0"), &["m-Q4_K_M"]);
    fails(&mut machine.pull("test/other"), &["test/other", "404"]);
    fails(machine.pull("test/model:BF16").env("HF_HUB_OFFLINE", "1"), &["HF_HUB_OFFLINE"]);
    fails(&mut machine.pull("missing.gguf"), &["missing.gguf", "no file"]);
}

#[test]
fn another_architecture_points_to_gguf_before_any_weights_are_fetched() {
    for config in [json!({"model_type": "gemma3"}), json!({"rope_scaling": {"rope_type": "yarn"}})]
    {
        let machine = Machine::new(checkpoint::files(config));
        fails(&mut machine.pull("test/model"), &["cannot import", "GGUF"]);
        assert_eq!(machine.hub.downloads(), []);
    }
}

#[test]
fn a_damaged_checkpoint_is_refused_with_the_cause() {
    const SHARD: &str = "model-00002-of-00002.safetensors";
    let machine = Machine::new(Default::default());
    let refuses = |config: Value, damage: fn(&mut checkpoint::Files), reason: &str| {
        let (folder, mut files) = (tempfile::tempdir().unwrap(), checkpoint::files(config));
        damage(&mut files);
        checkpoint::save(&files, folder.path());
        fails(&mut machine.pull(folder.path()), &[reason]);
        machine.assert_nothing_looks_complete();
    };
    refuses(json!({}), |files| files.get_mut(SHARD).unwrap().truncate(5000), "incomplete");
    refuses(json!({}), |files| drop(files.remove(SHARD)), "lack model.layers.0");
    refuses(json!({}), |files| files.get_mut(SHARD).unwrap()[5000..5008].fill(0xFF), "NaN");
    refuses(json!({}), |files| drop(files.remove("config.json")), "config.json");
    refuses(json!({"intermediate_size": 64}), |_| {}, "shape");
    refuses(json!({"num_attention_heads": 0}), |_| {}, "nonzero");
    refuses(json!({"rms_norm_eps": -1}), |_| {}, "rms_norm_eps");
    refuses(json!({"rope_theta": 1e300}), |_| {}, "rope_theta");
}

#[test]
fn a_damaged_or_unwritable_store_is_an_error() {
    let machine = Machine::new(checkpoint::files(json!({})));
    let stored = PathBuf::from(succeeds(&mut machine.pull("test/model")).trim());
    let mut bytes = std::fs::read(&stored).unwrap();
    let weight = bytes.len() - 100;
    bytes[weight] ^= 1;
    std::fs::write(&stored, bytes).unwrap();
    fails(&mut machine.pull("test/model"), &["damaged"]);
    fails(machine.on(&mut logitbox()).args(["run", "--model", "test/model", "a"]), &["damaged"]);
    // Not even root can write under a file.
    fails(machine.pull("test/model").env("LOGITBOX_HOME", &stored), &["Not a directory"]);
    std::fs::remove_dir_all(stored.parent().unwrap()).unwrap();
    succeeds(&mut machine.pull("test/model"));
}

#[test]
fn a_gguf_whose_numbers_would_end_the_process_is_refused() {
    let file = tiny_model::write(Kind::Plain);
    let whole = std::fs::read(&file).unwrap();
    for (key, value, reason) in [
        ("context_length", u32::MAX.to_le_bytes(), "context length"),
        ("rms_epsilon", (-1e-9f32).to_le_bytes(), "epsilon"),
    ] {
        let mut bytes = whole.clone();
        // A value follows its key and four bytes of type.
        let place = bytes.windows(key.len()).position(|found| found == key.as_bytes()).unwrap()
            + key.len()
            + 4;
        bytes[place..place + 4].copy_from_slice(&value);
        std::fs::write(&file, bytes).unwrap();
        fails(logitbox().arg("pull").arg(file.path()), &[reason]);
    }
}

#[test]
fn a_json_log_has_a_download_as_json() {
    let machine = Machine::new([("m.gguf".into(), vec![0; 2 << 20])].into());
    let (file, mut serve) = (machine.home.path().join("config.toml"), logitbox());
    std::fs::write(&file, "[plugins]\nallow = []").unwrap();
    serve.args(["serve", "--model", "test/model", "--check", "--log-format", "json"]);
    serve.arg("--config").arg(file);
    let log = String::from_utf8(machine.on(&mut serve).output().unwrap().stderr).unwrap();
    let lines: Vec<Value> = log.lines().map(|line| line.parse().unwrap()).collect();
    assert!(lines.iter().any(|line| line["message"] == "Downloading m.gguf (2.00 MiB)"), "{log}");
}

#[test]
fn a_killed_download_leaves_nothing_complete_and_resumes() {
    let machine = Machine::new(gguf_repository(&["m.gguf"]));
    machine.hub.set_fault(Fault::StallsHalfway);
    let mut pull = machine.pull("test/model").stderr(Stdio::null()).spawn().unwrap();
    let has_data = |path: &PathBuf| path.metadata().is_ok_and(|file| file.len() > 0);
    eventually(|| files_under(machine.home.path()).into_iter().find(has_data));
    pull.kill().unwrap();
    pull.wait().unwrap();
    machine.assert_nothing_looks_complete();

    machine.hub.set_fault(Fault::None);
    succeeds(&mut machine.pull("test/model"));
    assert!(machine.hub.downloads()[1].1 > 0);
}

#[test]
fn a_download_with_the_wrong_hash_is_thrown_away() {
    let machine = Machine::new(gguf_repository(&["m.gguf"]));
    machine.hub.set_fault(Fault::FlipsAByte);
    fails(&mut machine.pull("test/model"), &["m.gguf", "hash"]);
    machine.assert_nothing_looks_complete();
    machine.hub.set_fault(Fault::None);
    succeeds(&mut machine.pull("test/model"));
}

#[test]
fn running_out_of_room_or_dying_in_mid_write_leaves_nothing_complete() {
    let folder = tempfile::tempdir().unwrap();
    checkpoint::save(&checkpoint::files(json!({})), folder.path());
    for model in ["test/model", folder.path().to_str().unwrap()] {
        let machine = Machine::new(checkpoint::files(json!({})));
        fails(&mut machine.pull_with_little_room(model, ""), &["File too large"]);
        machine.assert_nothing_looks_complete();
        let killed = machine.pull_with_little_room(model, "-").output().unwrap();
        assert_eq!(killed.status.code(), None);
        machine.assert_nothing_looks_complete();
        succeeds(&mut machine.pull(model));
    }
}

#[test]
fn two_processes_fetch_one_model_once() {
    let machine = Machine::new(gguf_repository(&["m.gguf"]));
    std::thread::scope(|scope| {
        scope.spawn(|| succeeds(&mut machine.pull("test/model")));
        succeeds(&mut machine.pull("test/model"));
    });
    assert_eq!(machine.hub.downloads().len(), 1);
}

#[test]
fn a_truncated_gguf_is_refused() {
    let whole = std::fs::read(model_file()).unwrap();
    for length in [0, 3, 1000, 1_000_000, whole.len() / 2, whole.len() - 100] {
        let file = tempfile::NamedTempFile::with_suffix(".gguf").unwrap();
        std::fs::write(&file, &whole[..length]).unwrap();
        let path = file.path().to_str().unwrap();
        fails(logitbox().args(["run", "--model", path, "a"]), &[path, "incomplete"]);
    }
}
