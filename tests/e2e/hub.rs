//! The hub client does what `huggingface_hub` does, and picks the file that people mean.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;

use crate::support::hub::{Fault, TOKEN};
use crate::support::machine::{Machine, files_under, gguf_repository};
use crate::support::*;

#[track_caller]
fn assert_chooses(files: &[&str], model: &str, expected: &str) {
    let machine = Machine::new(gguf_repository(files));
    succeeds(&mut machine.pull(model));
    assert_eq!(machine.hub.downloads(), [(expected.into(), 0)]);
}

#[test]
fn without_a_tag_it_takes_q4_k_m_or_else_q8_0() {
    let files = ["m-Q4_K_M.gguf", "m-Q8_0.gguf", "m-F16.gguf", "m-Q2_K.gguf"];
    assert_chooses(&files, "test/model", "m-Q4_K_M.gguf");
    assert_chooses(&files[1..], "test/model:latest", "m-Q8_0.gguf");
    assert_chooses(&files, "hf.co/test/model:Q2_K", "m-Q2_K.gguf");
    fails(&mut Machine::new(gguf_repository(&files[2..])).pull("test/model"), &["m-F16, m-Q2_K"]);
}

#[test]
fn a_tag_takes_the_main_file_once() {
    let files = [
        "m-Q8_0.gguf",
        "mtp-m-Q8_0.gguf",
        "mmproj-m-Q8_0.gguf",
        "m-Q4_K_M.gguf",
        "m-UD-Q4_K_M.gguf",
        "m-Q4_K_M-00001-of-00002.gguf",
        "m-Q4_K_M-00002-of-00002.gguf",
        "Q8_0/m-Q8_0-00001-of-00002.gguf",
        "Q8_0/m-Q8_0-00002-of-00002.gguf",
        "m-UD-Q2_K_XL.gguf",
    ];
    for tag in ["Q8_0", "Q4_K_M", "UD-Q4_K_M"] {
        assert_chooses(&files, &format!("test/model:{tag}"), &format!("m-{tag}.gguf"));
    }
    assert_chooses(&files, "test/model:Q2_K_XL", "m-UD-Q2_K_XL.gguf");
    let sizes = gguf_repository(&["7b-Q8_0.gguf", "70b-Q8_0-00001-of-00001.gguf"]);
    fails(&mut Machine::new(sizes).pull("test/model:Q8_0"), &["70b-Q8_0, 7b-Q8_0"]);
}

#[test]
fn a_revision_can_be_pinned_and_is_stored_apart() {
    let machine = Machine::new(gguf_repository(&["a-Q8_0.gguf", "b-Q4_K_M.gguf"]));
    assert!(succeeds(&mut machine.pull("test/model@v1.0")).ends_with("a-Q8_0.gguf\n"));
    assert!(succeeds(&mut machine.pull("test/model")).ends_with("b-Q4_K_M.gguf\n"));
    assert!(succeeds(&mut machine.logitbox(&["list"])).contains("test/model@v1.0 "));
    fails(&mut machine.pull("test/model@v2"), &["test/model@v2", "404"]);
}

#[test]
fn a_renamed_gated_repository_gets_the_saved_token_and_its_storage_does_not() {
    let machine = Machine::new(gguf_repository(&["m.gguf"]));
    machine.hub.set_fault(Fault::IsGated);
    fails(&mut machine.pull("old/name"), &["401", "hf auth login"]);
    std::fs::create_dir(machine.home.path().join("hf")).unwrap();
    std::fs::write(machine.home.path().join("hf/token"), format!("{TOKEN}\r\n")).unwrap();
    fails(machine.pull("old/name").env("HF_TOKEN", "another"), &["401"]);
    succeeds(&mut machine.pull("old/name"));
}

#[test]
fn it_waits_as_long_as_a_429_asks() {
    std::thread::scope(|scope| {
        for header in ["ratelimit", "retry-after"] {
            scope.spawn(move || {
                let machine = Machine::new(gguf_repository(&["m.gguf"]));
                machine.hub.set_fault(Fault::LimitsRate(2, header));
                succeeds(&mut machine.pull("test/model"));
                assert_eq!(machine.hub.refusals(), 1);
                machine.hub.set_fault(Fault::LimitsRate(86_400, header));
                fails(&mut machine.pull("test/model:F16"), &["429", "86401 s"]);
            });
        }
    });
}

#[test]
fn a_listing_is_read_to_its_last_page() {
    let machine = Machine::new(checkpoint::files(json!({})));
    machine.hub.set_fault(Fault::ListsOneFileAPage);
    succeeds(&mut machine.pull("test/model"));
}

/// A SOCKS5 proxy that knows one name, `hub.invalid`.
fn relay(mut client: TcpStream, hub: &str) -> std::io::Result<()> {
    let read = |count: usize| {
        let mut bytes = vec![0; count];
        (&client).read_exact(&mut bytes).map(|()| bytes)
    };
    let methods = read(2)?[1];
    read(methods.into())?;
    (&client).write_all(&[5, 0])?;
    let head = read(5)?;
    assert_eq!((head[3], &read(usize::from(head[4]) + 2)?[..11]), (3, &b"hub.invalid"[..]));
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
    let mut hub = TcpStream::connect(hub)?;
    let (mut from_hub, mut to_client) = (hub.try_clone()?, client.try_clone()?);
    std::thread::spawn(move || std::io::copy(&mut from_hub, &mut to_client));
    std::io::copy(&mut client, &mut hub).map(drop)
}

#[test]
fn a_socks_proxy_is_used_and_looks_the_name_up() {
    let machine = Machine::new(gguf_repository(&["m.gguf"]));
    let (proxy, hub) = (TcpListener::bind("127.0.0.1:0").unwrap(), machine.hub.endpoint.clone());
    let pull_through = |address: String| {
        let mut pull = machine.pull("test/model");
        pull.env("HF_ENDPOINT", "http://hub.invalid").env("all_proxy", address);
        pull.env_remove("http_proxy").env_remove("HTTP_PROXY");
        pull
    };
    fails(&mut pull_through("gopher://a b".into()), &["ALL_PROXY"]);
    let mut pull = pull_through(format!("socks5://{}", proxy.local_addr().unwrap()));
    std::thread::spawn(move || {
        for client in proxy.incoming().take(8) {
            let _ = relay(client.unwrap(), &hub["http://".len()..]);
        }
    });
    succeeds(&mut pull);
}

#[test]
fn a_failed_pull_leaves_only_what_can_be_resumed() {
    let is_empty = |home: &Path| home.join("models").read_dir().unwrap().next().is_none();
    let machine = Machine::new(checkpoint::files(json!({"model_type": "gemma3"})));
    for model in ["test/model", "test/other", "test/model:Q9"] {
        fails(&mut machine.pull(model), &[]);
        assert!(is_empty(machine.home.path()), "{model}");
    }
    let machine = Machine::new(gguf_repository(&["m.gguf"]));
    machine.hub.set_fault(Fault::FlipsAByte);
    fails(&mut machine.pull("test/model"), &["hash"]);
    assert!(is_empty(machine.home.path()));

    machine.hub.set_fault(Fault::None);
    fails(&mut machine.pull_with_little_room("test/model", ""), &["File too large"]);
    let [kept] = &files_under(machine.home.path())[..] else { panic!("not one file") };
    assert!(kept.ends_with("m.gguf") && kept.metadata().unwrap().len() > 0);
    succeeds(&mut machine.logitbox(&["rm", "test/model"]));
    assert!(is_empty(machine.home.path()));
}
