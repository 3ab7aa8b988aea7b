import { useLayoutEffect, useRef } from "preact/hooks";
import type { ScoredToken } from "../api/types.ts";
import { decimal, whole } from "../format.ts";
import { Bar } from "../tokens/Bar.tsx";
import { spell } from "../tokens/spelling.ts";

/** The model's best tokens at a position, and the one that was scored. */
export function Alternatives({ token }: { token: ScoredToken }) {
  const ranked = token.top.map((other, index) => ({ ...other, vocab_rank: index + 1 }));
  if (!ranked.some(({ id }) => id === token.id)) ranked.push(token);
  const table = useRef<HTMLTableElement>(null);
  useLayoutEffect(() => {
    table.current?.scrollIntoView({ block: "nearest" });
  }, [token]);
  return (
    <table class="alternatives" ref={table}>
      <caption>
        At token {token.pos}, <code>{spell(token)}</code> has a logprob of {decimal(token.logprob)}
      </caption>
      <tbody>
        {ranked.map((other) => (
          <tr key={other.id} class={other.id === token.id ? "chosen" : ""}>
            <td>{whole(other.vocab_rank)}</td>
            <th scope="row">
              <code>{spell(other)}</code>
            </th>
            <td>
              <Bar probability={other.prob} />
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
