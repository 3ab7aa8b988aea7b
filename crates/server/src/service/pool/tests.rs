use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread::{scope, yield_now};

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

fn pool<T: Send + Sync + 'static>(models: usize, most_loaded: usize) -> Pool<T> {
    let pool = Pool::new(most_loaded).unwrap();
    (0..models).for_each(|_| _ = pool.add(Terms { keep_alive: Duration::MAX, most_waiting: 8 }));
    pool
}

fn lease(pool: &Pool<usize>, index: usize) -> Lease<usize> {
    pool.lease(index, &[], || true, || Ok(index)).unwrap()
}

fn await_waiting<T>(pool: &Pool<T>, count: usize) {
    while pool.shared.state.lock().waiting.len() != count {
        yield_now();
    }
}

fn loaded(pool: &Pool<usize>) -> Vec<usize> {
    let count = pool.shared.state.lock().places.len();
    (0..count).filter(|&index| pool.time_left(index).is_some()).collect()
}

#[test]
fn requests_that_arrive_together_share_one_load_or_its_failure() {
    for outcome in [Ok(7), Err("broken".to_owned())] {
        let (pool, loads) = (pool(1, 1), AtomicUsize::new(0));
        let load = || {
            loads.fetch_add(1, SeqCst);
            await_waiting(&pool, 8);
            let ninth = pool.lease(0, &[], || true, || unreachable!());
            assert_eq!(ninth.err(), Some(Refusal::TooManyWaiting));
            outcome.clone()
        };
        scope(|threads| {
            for _ in 0..8 {
                threads.spawn(|| {
                    let found = pool.lease(0, &[], || true, load).map(|lease| *lease);
                    assert_eq!(found, outcome.clone().map_err(Refusal::Failed));
                });
            }
        });
        assert_eq!(loads.into_inner(), 1);
        assert_eq!(*lease(&pool, 0), outcome.unwrap_or(0), "a later request tries again");
    }
}

#[test]
fn the_idle_model_that_was_used_longest_ago_makes_room() {
    let pool = pool(4, 3);
    let _in_use = lease(&pool, 0);
    for index in [1, 2, 1, 3] {
        lease(&pool, index);
    }
    assert_eq!(loaded(&pool), [0, 1, 3]);
}

#[test]
fn requests_that_arrive_together_push_out_one_model() {
    /// Takes until its sender is dropped to unload.
    struct Slow(Mutex<mpsc::Receiver<()>>);
    impl Drop for Slow {
        fn drop(&mut self) {
            let _ = self.0.lock().recv();
        }
    }
    let (pool, (unloading, slow)) = (pool(3, 2), mpsc::channel());
    let slow = Mutex::new(Some(Slow(slow.into())));
    let lease = |index| drop(pool.lease(index, &[], || true, || Ok(slow.lock().take())).unwrap());
    (0..2).for_each(lease);
    scope(|threads| {
        for count in 1..=2 {
            threads.spawn(|| lease(2));
            await_waiting(&pool, count);
        }
        drop(unloading);
    });
    assert_eq!([0, 1, 2].map(|index| pool.time_left(index).is_some()), [false, true, true]);
}

#[test]
fn a_model_in_use_stays_but_cannot_keep_another_out_for_ever() {
    let (pool, (served, order)) = (pool(2, 1), mpsc::channel());
    let first = lease(&pool, 0);
    scope(|threads| {
        for (earlier, index) in [1, 0, 1].into_iter().enumerate() {
            let (pool, served) = (&pool, served.clone());
            threads.spawn(move || served.send(*lease(pool, index)));
            await_waiting(pool, earlier + 1);
        }
        assert_eq!(loaded(&pool), [0]);
        drop(first);
    });
    assert_eq!(Vec::from_iter(order.try_iter()), [1, 1, 0]);
}

#[test]
fn a_caller_that_leaves_stops_waiting() {
    let pool = pool(2, 1);
    let _in_use = lease(&pool, 0);
    assert_eq!(pool.lease(1, &[], || false, || Ok(1)).err(), Some(Refusal::CallerLeft));
    assert_eq!(*lease(&pool, 0), 0);
}

#[test]
fn a_dismissed_model_leaves_once_its_last_user_has() {
    let pool = pool(1, 1);
    let in_use = lease(&pool, 0);
    pool.dismiss(0);
    assert_eq!(loaded(&pool), [0]);
    drop(in_use);
    while !loaded(&pool).is_empty() {
        yield_now();
    }
    lease(&pool, 0);
    assert!(pool.time_left(0).unwrap() > PATIENCE, "the next load has its own time again");
}

#[test]
fn random_traffic_is_all_served_within_the_bound() {
    static ALIVE: AtomicUsize = AtomicUsize::new(0);
    struct Counted(usize);
    impl Drop for Counted {
        fn drop(&mut self) {
            ALIVE.fetch_sub(1, SeqCst);
        }
    }
    let pool = &pool(5, 2);
    scope(|threads| {
        for seed in 0..6 {
            threads.spawn(move || {
                let mut random = ChaCha8Rng::seed_from_u64(seed);
                for _ in 0..300 {
                    let (index, fails) = (random.random_range(0..5), random.random_ratio(1, 9));
                    let load = || {
                        let model = (ALIVE.fetch_add(1, SeqCst) + 1, Counted(index));
                        yield_now();
                        if fails { Err("broken".into()) } else { Ok(model) }
                    };
                    match pool.lease(index, &[], || true, load) {
                        Ok(lease) => assert!(lease.0 <= 2 && lease.1.0 == index),
                        Err(refusal) => assert_eq!(refusal, Refusal::Failed("broken".into())),
                    }
                    if random.random_ratio(1, 5) {
                        pool.dismiss(random.random_range(0..5));
                    }
                }
            });
        }
    });
}
