import type { ComponentChildren, JSX } from 'preact';
import type { System } from '../../../../model/fleet/systems';
import type { Verdict } from '../../../../model/health/verdict';
import { AuditTrail } from '../access/audit-page';
import { addressOf } from '../data/addresses';
import type { Live } from '../data/live';
import { may, session } from '../data/session';
import { Events } from '../health/events';
import { Heading, Tabs } from '../kit/layout';
import { Loaded, Notice } from '../kit/notices';
import { Operations } from '../operations/operations-page';

interface FrameProps<View> {
  kind: System['kind'];
  name: string;
  live: Live<View>;
  waiting?: string;
  buttons: (view: View) => ComponentChildren;
  overview: (view: View) => ComponentChildren;
  /** Those between its overview and its history. */
  tabs?: (view: View) => Record<string, JSX.Element | false>;
}

const LISTS = { node: 'Nodes', proxy: 'Proxies', cluster: 'Clusters' };

/** What the pages of a node, a proxy and a cluster share. One that is gone keeps only its history. */
export function SystemFrame<View extends Verdict>({
  kind,
  name,
  live,
  waiting,
  buttons,
  overview,
  tabs,
}: FrameProps<View>): JSX.Element {
  const { value, error } = live;
  const isGone = error?.code === 'NotFound';
  const isCurrent = session.use().outage === undefined && error === undefined;
  return (
    <>
      <Heading
        title={name}
        state={isGone ? 'not found' : value && (isCurrent ? value.health : 'unknown')}
        under={[LISTS[kind], addressOf('systems', '', { kind })]}
      >
        {value && buttons(value)}
      </Heading>
      <Tabs
        of={{
          Overview: isGone ? (
            <Notice tone="info">{`There is no ${kind} named ${name}. If it was removed, its operations say when.`}</Notice>
          ) : (
            <Loaded from={live} waiting={waiting}>
              {overview}
            </Loaded>
          ),
          ...(value && tabs?.(value)),
          Events: <Events of={name} />,
          Operations: <Operations of={{ [kind]: name }} />,
          Audit: may('GET /audit') && <AuditTrail of={name} />,
        }}
      />
    </>
  );
}
