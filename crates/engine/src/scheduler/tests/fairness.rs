//! Who gets the passes, the slots and the cells.

use super::*;
use crate::limits::SLICE_PASSES;

impl Rig {
    /// A stream that is read, and outlasts every test.
    fn endless(&mut self, prompt: Token, samples: usize) -> Vec<Receiver<Event>> {
        self.request += 1;
        let sample = |_| self.submit_sample(vec![prompt], |request| request.max_tokens = WINDOW);
        (0..samples).map(sample).collect()
    }

    fn sorted_pass(&mut self, streams: &mut [Receiver<Event>]) -> Vec<Token> {
        let mut members = self.pass();
        streams.iter_mut().for_each(|stream| drop(stream.try_recv()));
        members.sort_unstable();
        members
    }
}

#[test]
fn owners_and_requests_take_turns_in_the_queue() {
    let mut rig = Rig::new(1);
    let (greedy, modest) = (Some("greedy"), Some("modest"));
    let mut clients = Vec::new();
    // Each request's owner, its prompt, and how many samples it has.
    for (owner, token, samples) in
        [(greedy, 1, 1), (greedy, 1, 1), (greedy, 1, 1), (None, 2, 2), (None, 3, 1), (modest, 4, 1)]
    {
        (rig.owner, rig.request) = (owner, rig.request + 1);
        let sample = |_| rig.submit_sample(vec![token], |request| request.max_tokens = 1);
        clients.extend((0..samples).map(sample));
    }
    assert_eq!(Vec::from_iter((0..7).flat_map(|_| rig.pass())), [1, 2, 3, 4, 1, 2, 1]);
}

#[test]
fn a_short_prompt_gets_through_in_the_next_pass_of_long_ones() {
    let mut rig = Rig::new(4);
    let _long = [1, 2, 3].map(|token| rig.submit(vec![token; 1500], |_| {}));
    rig.pass();
    let short = rig.submit(vec![4; 100], |_| {});
    assert_eq!(rig.pass().len(), 4);
    assert!(!short.is_empty() && rig.scheduler.batch.entries.len() == 4 * 100);
}

#[test]
fn one_who_holds_every_slot_gives_up_half_to_another_and_evaluates_nothing_twice() {
    for owners in [[None, None], [Some("greedy"), Some("modest")]] {
        let mut rig = Rig::new(4);
        rig.owner = owners[0];
        let mut streams = rig.endless(1, 6);
        (0..100).for_each(|_| assert_eq!(rig.sorted_pass(&mut streams), [1; 4]));
        rig.owner = owners[1];
        streams.extend(rig.endless(2, 3));
        (0..200).for_each(|_| assert_eq!(rig.sorted_pass(&mut streams), [1, 1, 2, 2]));
        streams.truncate(6);
        assert_eq!(rig.sorted_pass(&mut streams), [1; 4]);
        assert_eq!(rig.backend().evaluated, 4 * 301);
    }
}

#[test]
fn owners_take_turns_at_a_single_slot_and_requests_without_one_run_to_their_end() {
    for (owners, expected) in [([Some("a"), Some("b")], [1, 2, 1, 2]), ([None, None], [1; 4])] {
        let mut rig = Rig::new(1);
        let mut streams = Vec::new();
        for (prompt, owner) in (1..).zip(owners) {
            rig.owner = owner;
            streams.extend(rig.endless(prompt, 1));
        }
        let passes =
            Vec::from_iter((0..4 * SLICE_PASSES).flat_map(|_| rig.sorted_pass(&mut streams)));
        assert_eq!(passes, expected.map(|prompt| [prompt; SLICE_PASSES]).concat());
    }
}

#[test]
fn sequences_that_outgrow_the_cells_take_turns_and_all_reach_their_end() {
    for stored_tokens in [0, ROOMY] {
        let mut rig = Rig::with(4, Memory::Whole, WINDOW, stored_tokens);
        let mut streams = Vec::from_iter((1..=4).flat_map(|prompt| rig.endless(prompt, 1)));
        assert_eq!(rig.pass().len(), 4);
        while !streams.is_empty() {
            assert!(!rig.pass().is_empty());
            streams.retain_mut(|stream| {
                let last = std::iter::from_fn(|| stream.try_recv().ok()).last();
                assert!(!matches!(last, Some(Event::Failed(_))));
                !matches!(last, Some(Event::Finished(_)))
            });
        }
        let (least, evaluated) = (4 * (WINDOW - 1), rig.backend().evaluated);
        let most = if stored_tokens == 0 { 2 * least } else { least };
        assert!((least..=most).contains(&evaluated), "{evaluated}");
    }
}

#[test]
fn a_short_request_passes_one_that_waits_for_cells_and_later_makes_way_for_it() {
    let mut rig = Rig::with(4, Memory::Whole, WINDOW, 0);
    let mut streams = vec![rig.submit(vec![1; 1200], |request| request.max_tokens = 500)];
    streams.push(rig.submit(vec![2; 1900], |request| request.max_tokens = 50));
    streams.extend(rig.endless(3, 1));
    (0..200).for_each(|_| assert_eq!(rig.sorted_pass(&mut streams), [1, 3]));
    streams.remove(0);
    assert_eq!(rig.sorted_pass(&mut streams), [2]);
    assert!((0..60).any(|_| rig.sorted_pass(&mut streams) == [3]));
}
