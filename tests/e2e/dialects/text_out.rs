//! What comes out of every dialect: text, probabilities, and errors in a stream.

use super::route::*;
use crate::support::*;

#[test]
fn at_temperature_zero_each_gives_the_native_text_and_logprobs() {
    let server = Server::start();
    let settings = json!({"temperature": 0, "max_tokens": 12, "logprobs": 2, "repeat_penalty": 1.3, "repeat_last_n": 32});
    for route in ROUTES {
        let native = server.generate(&with(route.context(FRANCE), settings.clone()));
        let (output, _) =
            route.both_ways(&server, &with(settings.clone(), json!({"prompt": FRANCE})));
        assert_eq!(output.text, native["text"], "{route:?}");
        let logprobs: Vec<_> = output.logprobs.iter().map(|(_, logprob)| *logprob).collect();
        assert!(
            logprobs.len() > 5 && numbers(&native["logprobs"], "logprob").starts_with(&logprobs)
        );
    }
}

#[test]
fn an_emoji_in_byte_tokens_arrives_once_with_its_bytes() {
    let server = Server::start();
    let steps: Vec<_> = "😀".bytes().map(|byte| [token([byte])]).collect();
    let request = json!({"logprobs": 1, "plugins": [plugin("scripted", json!({"steps": steps}))]});
    for route in ROUTES {
        let (output, pieces) = route.both_ways(&server, &request);
        assert_eq!(pieces, ["😀"]);
        assert!(
            output.logprobs.into_iter().map(|(bytes, _)| bytes).eq("😀".bytes().map(|b| vec![b]))
        );
    }
}

#[test]
fn stop_strings_match_across_and_inside_tokens() {
    let server = Server::start();
    let cases: [(&[&str], _, _); 3] = [
        (&["DEF", "G", "HI", "J"], "DEFGHIJ", ""),
        (&[" not"], "ot", " n"),
        (&[" Alice", "!"], "Alice:", " Alice!"),
    ];
    for route in ROUTES {
        for (steps, stop, text) in cases {
            let request = json!({"plugins": [scripted(steps)], "stop": [stop]});
            let (output, _) = route.both_ways(&server, &request);
            assert_eq!((&*output.text, output.is_cut), (text, false), "{route:?}");
        }
    }
}

#[test]
fn a_window_that_fills_ends_with_length() {
    let server = Server::configured("context = 40");
    for route in ROUTES {
        let request = json!({"max_tokens": 999, "plugins": [scripted(&["x"; 50])]});
        let prompt =
            server.ask("tokenize", &route.context("a")).ok()["tokens"].as_array().unwrap().len();
        let (output, _) = route.both_ways(&server, &request);
        assert_eq!((output.text, output.is_cut), ("x".repeat(40 - prompt), true), "{route:?}");
    }
}

#[test]
fn logprobs_are_raw_under_a_cut_or_a_mask() {
    let server = Server::start();
    let base = json!({"prompt": FRANCE, "logprobs": 3, "max_tokens": 1});
    for route in ROUTES {
        let run = |extra| route.whole(&server, &with(base.clone(), extra));
        let plain = run(json!({"temperature": 0}));
        assert!(plain.logprobs[0].1 < -0.01);
        assert_eq!(run(json!({"top_k": 1})), plain, "{route:?}");
        assert_eq!(run(json!({"plugins": [scripted(&[&plain.text])]})), plain, "{route:?}");
    }
}

#[test]
fn a_seed_gives_one_output_alone_and_among_others() {
    let server = Server::start();
    for route in ROUTES {
        let run = |prompt: &str, seed: u64| {
            let request =
                json!({"prompt": prompt, "seed": seed, "temperature": 1, "max_tokens": 6});
            route.whole(&server, &request).text
        };
        let story = |seed| run("Tell a story.", seed);
        let first = story(0);
        assert_eq!(story(0), first);
        run("Something else", 0);
        assert_eq!(story(0), first);
        let together: Vec<_> = std::thread::scope(|scope| {
            let running: Vec<_> = (0..8).map(|seed| scope.spawn(move || story(seed))).collect();
            running.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        assert_eq!(together[0], first, "{route:?}");
        assert!(together[..6].iter().any(|text| *text != first), "{route:?}");
    }
}

#[test]
fn a_failure_in_mid_stream_is_the_last_event() {
    let server = Server::start();
    let plugins =
        [scripted(&["a", "b", "c"]), plugin("rogue", json!({"fault": "error", "after": 2}))];
    let request = json!({"prompt": "a", "plugins": plugins});
    for route in ROUTES {
        let mut events = route.events(&server, &request);
        assert!(route.message(&events.pop().unwrap()).contains("it gave up"));
        let text: String = events.iter().map(|event| route.read(event, true).text).collect();
        assert_eq!(text, "ab");
        route.check_refusal(&route.send(&server, &request, false), 422, &["rogue", "it gave up"]);
    }
}

#[test]
fn what_a_plugin_emits_reaches_the_client() {
    let server = Server::start();
    let request = json!({"prompt": "a", "max_tokens": 1, "plugins": [plugin("rogue", json!({"fault": "remember"}))]});
    for route in ROUTES {
        let reply = route.send(&server, &request, false).ok();
        let holder = [&reply["choices"][0], &reply["results"][0], &reply]
            .into_iter()
            .find(|v| v.is_object());
        assert_eq!(holder.unwrap()["events"][0]["data"]["starts"], 1, "{route:?}");
    }
}

#[test]
fn a_client_that_leaves_frees_its_place() {
    let server = Server::configured("parallel = 1\nqueue = 1");
    let announce = plugin("rogue", json!({"fault": "announce", "in": "start"}));
    let quick = json!({"prompt": "a", "max_tokens": 0});
    let poll_until = |status| eventually(|| (server.post(&quick).status == status).then_some(()));
    let mut started = 0;
    for route in ROUTES {
        // During output and during a long prompt. A reply that isn't streamed is silent in both.
        for (words, streamed) in [(1, true), (1, false), (3000, true)] {
            let mut open = |words: usize| {
                let request = json!({"prompt": " a".repeat(words), "ignore_eos": true, "max_tokens": 9999, "plugins": [announce]});
                let connection =
                    server.open_at(route.path(streamed), &route.body(&request, streamed));
                started += 1;
                server.log_with("rogue has started", started);
                connection
            };
            let (running, queued) = (open(words), open(1));
            poll_until(429);
            route.refuses(&server, &json!({}), 429, &["busy"]);
            drop(queued);
            poll_until(200);
            drop(running);
            server.assert_still_works();
        }
    }
    let log = server.log();
    let counts = log.lines().filter_map(|line| line.split_once("generated_tokens="));
    assert!(counts.map(|(_, count)| count).all(|count| ["0", "1"].contains(&count)), "{log}");
}
