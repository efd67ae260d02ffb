import type { JSX } from 'preact';
import type { ClusterStatus } from '../../../../model/clusters/views';
import type { Verdict } from '../../../../model/health/verdict';
import type { OperationView } from '../../../../model/views';
import { renew } from '../certificates/actions';
import { addressOf, addressOfOperation, pathOf, withQuery } from '../data/addresses';
import { useLive } from '../data/live';
import type { Action } from '../forms/action';
import { Actions, mayDo } from '../forms/actions';
import { Health } from '../health/problems';
import { placeOfCommand } from '../kit/command-places';
import { Card, Facts } from '../kit/layout';
import { State, SystemLink, When } from '../kit/marks';
import { Loaded, Warnings } from '../kit/notices';
import { Prose } from '../kit/prose';
import { Table } from '../kit/table';
import { capitalised, counted, spaced } from '../kit/words';
import { SystemFrame } from '../systems/system-frame';
import { needsRecovery, recoveryOf } from './recovery';

type Cluster = ClusterStatus & Verdict;

function backUp(name: string): Action {
  return {
    id: 'back-up',
    label: 'Back up',
    title: `Back up ${name}`,
    about: "Copies a manager's state to the server's store.",
    requests: [
      { route: 'POST /clusters/:name/backups', input: { name }, words: ['cluster', 'backup', name] },
    ],
  };
}

export function ClusterPage({ name }: { name: string }): JSX.Element {
  return (
    <SystemFrame
      kind="cluster"
      name={name}
      live={useLive<Cluster>(pathOf`/clusters/${name}`, { every: 20_000 })}
      waiting="Asking its nodes…"
      buttons={(cluster) => (
        <Actions
          of={[
            cluster.quorum && backUp(cluster.name),
            cluster.quorum &&
              cluster.driver === 'kubeadm' &&
              renew([{ name: cluster.name, role: 'cluster' }]),
          ]}
        />
      )}
      overview={(cluster) => <Overview cluster={cluster} />}
    />
  );
}

function Overview({ cluster }: { cluster: Cluster }): JSX.Element {
  const { problems, members, driver } = cluster;
  // The problems say some of these already, and the card below stands for advice to recover.
  const warnings = cluster.warnings.filter((each) => {
    const commands = each.split('"').map(placeOfCommand);
    const leadsHere = commands.some((command) => command?.address === addressOf('cluster', cluster.name));
    return !leadsHere && !problems.some(({ reason }) => reason.includes(each));
  });
  return (
    <>
      <Health of={cluster} />
      <Warnings of={warnings} />
      {needsRecovery(cluster) && <Recovery cluster={cluster} />}
      <Card title="Cluster">
        <Facts
          of={{
            Quorum: cluster.quorum
              ? `Yes; it can lose ${cluster.spareManagers > 0 ? counted(cluster.spareManagers, 'manager') : 'no manager'}`
              : 'No',
            State: capitalised(spaced(cluster.state)),
            Leader: cluster.leader,
            Driver: driver === 'swarm' ? 'Docker Swarm' : 'Kubernetes, by kubeadm',
            Generation: cluster.generation,
            'Last backup': cluster.lastBackup ? <When at={cluster.lastBackup} /> : 'None',
          }}
        />
      </Card>
      <Card title="Nodes">
        <Table
          rows={members}
          empty="No node has joined it."
          columns={{
            Node: ({ name, reason }) => (
              <>
                <SystemLink kind="node" name={name} />
                {reason && (
                  <small>
                    <Prose of={reason} />
                  </small>
                )}
              </>
            ),
            Role: ({ role, leader }) => `${capitalised(role)}${leader ? ', leader' : ''}`,
            State: ({ state }) => <State of={state} />,
            Worker: ({ online }) => (online ? 'Answers' : 'No answer'),
            Address: ({ address }) => address,
            Kubernetes:
              driver === 'kubeadm' &&
              (({ host }) =>
                host?.cluster?.components?.map(({ name, version = '', healthy }) => (
                  <div key={name}>
                    {name} {version} {!healthy && <State of="down" />}
                  </div>
                ))),
          }}
        />
      </Card>
    </>
  );
}

function Recovery({ cluster }: { cluster: Cluster }): JSX.Element {
  const query = { state: 'running', type: 'forceRecovery', cluster: cluster.name };
  const running = useLive<OperationView[]>(withQuery('/operations', query), { every: 5000 });
  const recovery = recoveryOf(cluster);
  return (
    <Card title="Recovery">
      <Loaded from={running}>
        {([started]) => {
          if (started)
            return (
              <p>
                A recovery has been started. <a href={addressOfOperation(started)}>See its plan</a>
              </p>
            );
          return (
            <>
              <p>
                If its managers can be brought back, do that, and lose nothing. A recovery goes on without
                them, and may lose the last writes.
              </p>
              {typeof recovery === 'string' || !mayDo(recovery) ? (
                <p class="quiet">{typeof recovery === 'string' ? recovery : 'Your role cannot start one.'}</p>
              ) : (
                <div class="buttons">
                  <Actions of={[recovery]} primary="recover" />
                </div>
              )}
            </>
          );
        }}
      </Loaded>
    </Card>
  );
}
