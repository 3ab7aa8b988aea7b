use logitbox_sdk::testing::{Harness, use_words};

use super::*;

fn verdicts(params: Value, tokens: &[Token]) -> Result<Vec<Verdict>> {
    let mut plugin = Harness::<BanPhrases>::start(&params, &[])?;
    tokens.iter().map(|&token| plugin.accept(token)).collect()
}

#[test]
fn holds_what_may_become_a_phrase_and_rewinds_to_its_start() -> Result<()> {
    use Verdict::{Hold, Rewind};
    let [to, par, k, is] = use_words(["to", " PAR", "k", "is."]);
    let params = json!({"phrases": ["Paris", "Parisian", "kite"]});
    assert_eq!(verdicts(params.clone(), &[to, par, is])?, [Hold(0), Hold(1), Rewind(2)]);
    assert_eq!(verdicts(params, &[par, k, to])?, [Hold(1), Hold(1), Hold(0)]);
    let exact = json!({"phrases": ["Paris"], "ignore_case": false});
    assert_eq!(verdicts(exact, &[par, is])?, [Hold(0), Hold(0)]);
    Ok(())
}

#[test]
fn folds_case_beyond_ascii_and_across_split_characters() -> Result<()> {
    for (phrase, text) in [("été", "ÉTÉ"), ("ΟΔΟΣ", "οδος"), ("straße", "STRASSE"), ("😀", "😀")]
    {
        let tokens = vocab::tokenize(text)?;
        let mut expected: Vec<_> = (1..tokens.len()).map(Verdict::Hold).collect();
        expected.push(Verdict::Rewind(tokens.len()));
        assert_eq!(verdicts(json!({"phrases": [phrase]}), &tokens)?, expected, "{text}");
    }
    Ok(())
}

#[test]
fn leaves_a_dead_end_as_early_as_other_stages_allow() -> Result<()> {
    let [par, is, ma] = use_words(["Par", "is", "ma"]);
    let mut plugin = Harness::<BanPhrases>::start(&json!({"phrases": ["Paris"]}), &[])?;
    plugin.accept(par)?;
    plugin.accept(is)?;
    plugin.rewind(2)?;
    assert!(plugin.step()?.is_banned(par));

    let mut only_par = vec![BANNED; vocab::size()];
    only_par[par as usize] = 0.0;
    assert!(!plugin.step_on(only_par)?.is_banned(par));
    plugin.accept(par)?;
    let next = plugin.step()?;
    assert!(next.is_banned(is) && !next.is_banned(ma));
    Ok(())
}
