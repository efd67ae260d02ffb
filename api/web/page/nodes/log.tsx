import type { JSX } from 'preact';
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { BeachheadError } from '../../../../model/errors';
import { MAX_LOG_LINES } from '../../../../model/limits';
import { USUAL_LINES } from '../../../../model/nodes/logs';
import { printable } from '../../../../model/values/text';
import { pathOf, withQuery, type Query } from '../data/addresses';
import { call, save } from '../data/api';
import type { Live } from '../data/live';
import { place } from '../data/navigation';
import { commandOf } from '../forms/command';
import { ChoiceFilter, Filters, setFilter } from '../kit/filters';
import { Loaded } from '../kit/notices';
import { Command } from '../kit/taking';

const PERIODS = {
  '': `The last ${USUAL_LINES} lines`,
  '1h': 'The last hour',
  '1d': 'The last day',
  '7d': 'The last week',
};
const PAUSE = 1000;
const RETRY_AFTER = 5000;

function lastLinesOf(text: string): string {
  return text
    .split('\n')
    .slice(-MAX_LOG_LINES - 1)
    .join('\n');
}

/** Reads a log once, and then reads on from its end for as long as `follows` is set. */
function useLog(node: string, query: Query, follows: boolean): Live<string> {
  const [live, setLive] = useState<Live<string>>({});
  const next = useRef<string | undefined>(undefined);
  useEffect(() => {
    const ending = new AbortController();
    const { signal } = ending;
    let timer: ReturnType<typeof setTimeout> | undefined;
    const read = async (): Promise<void> => {
      const more = next.current && { since: next.current, wait: 'true' };
      try {
        const path = withQuery(pathOf`/nodes/${node}/logs`, { ...query, ...more });
        const part = await call<{ log: string; next?: string }>('GET', path, { signal });
        next.current = part.next;
        // An old worker cannot read on, and sends its last lines again.
        setLive(({ value = '' }) => ({ value: lastLinesOf((more ? value : '') + printable(part.log)) }));
        if (follows) timer = setTimeout(() => void read(), PAUSE);
      } catch (error) {
        if (signal.aborted) return;
        setLive(({ value }) => ({ value, error: error as BeachheadError }));
        if (follows) timer = setTimeout(() => void read(), RETRY_AFTER);
      }
    };
    if (follows || next.current === undefined) void read();
    return () => {
      ending.abort();
      clearTimeout(timer);
    };
  }, [follows]);
  return live;
}

/** The log of a node's worker, or of a proxy on it. */
export function Log({ node, proxy }: { node: string; proxy?: string }): JSX.Element {
  const { since, follow } = place.use().query;
  const follows = follow === 'true';
  const flags = Object.entries({ '--proxy': proxy, '--since': since }).flatMap(([flag, value]) =>
    value ? [flag, value] : [],
  );
  return (
    <>
      <Filters>
        <ChoiceFilter name="since" label="Period" choices={PERIODS} />
        <label class="toggle">
          <input
            type="checkbox"
            checked={follows}
            onChange={() => {
              setFilter('follow', follows ? '' : 'true');
            }}
          />
          Follow
        </label>
      </Filters>
      <Lines key={since} node={node} query={{ proxy, since }} follows={follows} />
      <Command of={commandOf(['node', 'logs', node, ...flags, ...(follows ? ['--follow'] : [])])} />
    </>
  );
}

function Lines({ node, query, follows }: { node: string; query: Query; follows: boolean }): JSX.Element {
  const log = useLog(node, query, follows);
  const block = useRef<HTMLPreElement>(null);
  // New lines must not pull the view away from someone who has scrolled up to read.
  const isAtEnd = useRef(true);
  useLayoutEffect(() => {
    if (isAtEnd.current) block.current?.scrollTo(0, block.current.scrollHeight);
  }, [log.value]);
  return (
    <Loaded from={log} waiting={`Asking ${node}…`}>
      {(text) => (
        <>
          <pre
            ref={block}
            class="log"
            role="group"
            aria-label="Log"
            tabIndex={0}
            onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) => {
              isAtEnd.current = scrollHeight - scrollTop - clientHeight < 20;
            }}
          >
            {text || 'It has logged nothing in that time.'}
          </pre>
          <div class="buttons">
            <button
              onClick={() => {
                save(`${query.proxy ?? node}.log`, text);
              }}
            >
              Save as a file
            </button>
          </div>
        </>
      )}
    </Loaded>
  );
}
