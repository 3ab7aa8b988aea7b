//! Two replicas behind real nginx, with the config in `deploy`.

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::support::*;

fn nginx(folder: &Path, replicas: &[Server; 2]) -> Server {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let site = include_str!("../../deploy/nginx.conf").replace("127.0.0.1:8470", &address);
    let site = site
        .replace("127.0.0.1:8471", &replicas[0].address)
        .replace("127.0.0.1:8472", &replicas[1].address);
    let scratch = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path {kind};"));
    let main = format!(
        "user root; daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {} {site} }}",
        scratch.concat()
    );
    std::fs::write(folder.join("nginx.conf"), main).unwrap();
    let process = peer::program("NGINX_PROGRAM")
        .arg("-p")
        .arg(folder)
        .args(["-c", "nginx.conf", "-e", "errors"])
        .spawn();
    let proxy = Server::of(process.unwrap(), address);
    eventually(|| TcpStream::connect(&proxy.address).ok());
    proxy
}

#[test]
fn replicas_can_restart_in_turn_under_load_and_a_seed_gives_one_output_on_either() {
    let (folder, mut replicas) = (tempfile::tempdir().unwrap(), [Server::start(), Server::start()]);
    let proxy = nginx(folder.path(), &replicas);
    let request = json!({"prompt": "Once upon a time", "seed": 7, "max_tokens": 6, "logprobs": 0});
    let expected = replicas[0].generate(&request)["logprobs"].take();
    assert_eq!(replicas[1].generate(&request)["logprobs"], expected);

    // Buffered, the first event would wait for dozens more.
    let mut lines =
        BufReader::new(proxy.open(&with(endless(), json!({"stream": true, "max_tokens": 60}))))
            .lines();
    lines.find(|line| line.as_ref().unwrap().starts_with("data: ")).unwrap().unwrap();
    assert!(replicas.iter().all(|replica| !replica.log().contains("generated_tokens=60")));
    drop(lines);

    let (served, limit) = (AtomicUsize::new(0), AtomicUsize::new(2000));
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                let numbers = std::iter::repeat_with(|| served.fetch_add(1, Relaxed));
                for number in numbers.take_while(|&number| number < limit.load(Relaxed)) {
                    let session = [("x-session", &*number.to_string())];
                    let reply = proxy.send_with(
                        "POST",
                        "/v1/generate",
                        &session,
                        request.to_string().as_bytes(),
                    );
                    assert_eq!(reply.ok()["logprobs"], expected);
                }
            });
        }
        replicas.iter().for_each(|replica| drop(replica.log_with("generated_tokens=6\n", 5)));
        for replica in &mut replicas {
            replica.signal("TERM");
            assert!(replica.exit_status().success());
            let errors = || std::fs::read_to_string(folder.path().join("errors")).unwrap();
            eventually(|| errors().contains(&replica.address).then_some(()));
            let file = ConfigFile::new(model_file(), "");
            *replica = Server::spawn_at(&mut file.serve(), &replica.address).keeping(file);
        }
        limit.store(served.load(Relaxed) + 20, Relaxed);
    });
}
