// Splits the text up, so that a new token stays cheap in a long one. The browser lays out and paints
// only the last paragraph, and Preact compares only the last group.

import { Fragment } from "preact";
import { useMemo } from "preact/hooks";
import { percent } from "../format.ts";
import { shadeOf } from "../tokens/Shades.tsx";
import { spell } from "../tokens/spelling.ts";
import type { Run } from "./run.ts";
import type { Written } from "./written.ts";

const GROUP = 32;
/** A line breaks before such a token. Breaking after its space would leave a shaded sliver. */
const SPACED_WORD = /^ \S{1,24}$/;

export const tokenId = (index: number) => `token-${index}`;

interface Props {
  run: Run;
  tokens: Written[];
  selected: number;
}

interface Range {
  start: number;
  end: number;
}

export function Paragraphs(props: Props & Range) {
  return paragraphsOf(props.tokens, props).map((groups) => (
    <div key={groups[0].start} class="paragraph">
      {groups.map((group) => (
        <Group key={group.start} {...props} {...group} />
      ))}
    </div>
  ));
}

function paragraphsOf(tokens: Written[], { start, end }: Range): Range[][] {
  const paragraphs: Range[][] = [];
  for (let index = start; index < end; index++) {
    if (index === start || shownText(tokens[index - 1]).endsWith("\n")) paragraphs.push([]);
    const groups = paragraphs[paragraphs.length - 1];
    const group = groups.at(-1);
    if (group && group.end - group.start < GROUP) group.end++;
    else groups.push({ start: index, end: index + 1 });
  }
  return paragraphs;
}

function Group(props: Props & Range) {
  const { run, tokens, start, end } = props;
  const selected = props.selected >= start && props.selected < end ? props.selected : -1;
  // Preact skips an element that is the very one it rendered before.
  return useMemo(
    () => (
      <>
        {tokens.slice(start, end).map((written, offset) => {
          const { token, probability = 0, isGiven, takenBy, endsRewind } = written;
          const [index, text, label] = [start + offset, shownText(written), labelOf(written)];
          return (
            <Fragment key={index}>
              {SPACED_WORD.test(text) && <wbr />}
              {/* biome-ignore lint/a11y/useFocusableInteractive: the listbox holds the focus */}
              <span
                id={tokenId(index)}
                role="option"
                aria-selected={index === selected}
                aria-label={label}
                title={label}
                class={takenBy ? `taken ${token ? "" : "hidden"}` : isGiven ? "fork" : undefined}
                data-index={index}
                data-shade={takenBy ? undefined : shadeOf(probability)}
                data-by={endsRewind ? takenBy : undefined}
                data-break={text.startsWith("\n") || undefined}
              >
                {text || null}
              </span>
            </Fragment>
          );
        })}
      </>
    ),
    [run, end, selected],
  );
}

/** A line break that was taken back breaks no line. */
function shownText({ text, takenBy }: Written): string {
  return takenBy ? text.replaceAll("\n", "↵") : text;
}

function labelOf({ text, token, probability = 0, takenBy }: Written): string {
  const name = token ? spell(token) : text;
  return takenBy ? `${name}, taken back by ${takenBy}` : `${name} ${percent(probability)}`;
}
