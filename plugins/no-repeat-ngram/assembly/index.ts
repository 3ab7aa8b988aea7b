import { BANNED, Logits, Plugin, Sequence } from "logitbox-sdk/assembly";

/** Bans each token that would repeat a run of tokens from the prompt or the output. */
export class NoRepeatNgram extends Plugin {
  /**
   * The length of such a run. 1 bans every token seen.
   * @minimum 1
   */
  size: i32 = 3;

  step(sequence: Sequence, logits: Logits): void {
    const tokens = sequence.tokens;
    const lead = this.size - 1;
    for (let end = lead; end < tokens.length; end++) {
      let same = 0;
      while (same < lead && tokens[end - 1 - same] === tokens[tokens.length - 1 - same]) same++;
      if (same === lead) logits.set(tokens[end], BANNED);
    }
  }
}
