import type { JSX } from 'preact';
import type { Problem, Verdict } from '../../../../model/health/verdict';
import { addressOf } from '../data/addresses';
import { place } from '../data/navigation';
import { may } from '../data/session';
import { placeOfCommand } from '../kit/command-places';
import { toneOf, When } from '../kit/marks';
import { Notice } from '../kit/notices';
import { Prose } from '../kit/prose';

/** What is wrong with a system, since when, and what to do next. */
export function Health({ of: { problems, healthReason, healthSeenAt } }: { of: Verdict }): JSX.Element {
  if (problems.length > 0) return <Problems of={problems} />;
  return (
    <Notice tone="good">
      {healthReason}{' '}
      {healthSeenAt && (
        <small>
          Seen <When at={healthSeenAt} />.
        </small>
      )}
    </Notice>
  );
}

export function Problems({ of }: { of: Problem[] }): JSX.Element {
  return (
    <ul class="stack" aria-label="Problems">
      {of.map((problem) => (
        <li key={problem.code}>
          <Notice tone={toneOf(problem.health) ?? 'info'}>
            <Prose of={problem.reason} />
            {problem.since && (
              <small>
                It began <When at={problem.since} />.
              </small>
            )}
            <NextStep of={problem} />
          </Notice>
        </li>
      ))}
    </ul>
  );
}

function NextStep({ of: { command, onHost } }: { of: Problem }): JSX.Element | null {
  if (command === undefined) return null;
  const { page, name } = place.get();
  const next = placeOfCommand(command);
  // A command that shows this system would only lead back here.
  if (next?.address === addressOf(page, name)) return null;

  return (
    <small>
      Next{onHost && `, on ${onHost}`}:{' '}
      {next && may(next.route) ? (
        <a href={next.address} title={command}>
          {next.label}
        </a>
      ) : (
        <code>{command}</code>
      )}
    </small>
  );
}
