import type { JSX } from 'preact';
import type { System, SystemsPage } from '../../../../model/fleet/systems';
import { renew } from '../certificates/actions';
import { addressOf, pathOf, withQuery } from '../data/addresses';
import { download } from '../data/api';
import { useLive } from '../data/live';
import { place } from '../data/navigation';
import { may } from '../data/session';
import { Actions, FormPage } from '../forms/actions';
import { Health } from '../health/problems';
import { Card, Facts } from '../kit/layout';
import { Labels, State, SystemLink, When } from '../kit/marks';
import { Warnings } from '../kit/notices';
import { Table } from '../kit/table';
import { Fetch } from '../kit/taking';
import { capitalised } from '../kit/words';
import { upgrade } from '../operations/upgrade';
import { SystemFrame } from '../systems/system-frame';
import { NameOf } from '../systems/systems-page';
import { ADD_NODE, change, joinAgain, joinCommands, removeNode, replace, type Node } from './actions';
import { JoinCommand } from './join-command';
import { Log } from './log';

export function AddNodePage(): JSX.Element {
  const { name } = place.use().query;
  return (
    <FormPage
      action={{ ...ADD_NODE, preset: { name } }}
      under={['Nodes', addressOf('systems', '', { kind: 'node' })]}
      about="A node is a Linux host with Docker or Podman. It joins when you paste one command on it."
    />
  );
}

export function NodePage({ name }: { name: string }): JSX.Element {
  const live = useLive<Node>(pathOf`/nodes/${name}`, { every: 3000 });
  // The store knows these, so they are shown for a node that is offline too.
  const related = useLive<SystemsPage>(live.value && withQuery('/systems', { node: live.value.name })).value
    ?.systems;
  const cluster = related?.find(({ kind }) => kind === 'cluster');
  const isLive = ({ state }: Node): boolean => state === 'ready' || state === 'offline';
  return (
    <SystemFrame
      kind="node"
      name={name}
      live={live}
      buttons={(node) => (
        <Actions
          of={[
            change(node),
            isLive(node) && renew([{ name: node.name, role: 'node' }]),
            isLive(node) && upgrade([node.name]),
            node.state !== 'revoked' && joinAgain(node),
            (node.joinedAt !== undefined || node.state === 'revoked') && replace(node),
            removeNode(node, cluster !== undefined),
          ]}
        />
      )}
      overview={(node) => (
        <Overview node={node} cluster={cluster} proxies={related?.filter(({ kind }) => kind === 'proxy')} />
      )}
      tabs={(node) => ({ Logs: isLive(node) && may('GET /nodes/:name/logs') && <Log node={node.name} /> })}
    />
  );
}

function Overview({
  node,
  cluster,
  proxies,
}: {
  node: Node;
  cluster?: System;
  proxies?: System[];
}): JSX.Element {
  const { name, state, failure } = node;
  const invitation = joinCommands.use().get(name);
  const mayJoin = may('POST /nodes/:name/token');
  return (
    <>
      <Health of={node} />
      <Warnings of={failure && state !== 'failed' ? [`Its last join did not succeed. ${failure}`] : []} />
      {invitation && mayJoin && <JoinCommand key={invitation.joinCommand} of={invitation} />}
      <div class="columns">
        <Card title="Host">
          <Facts
            of={{
              State: capitalised(state),
              'Last contact': <When at={node.lastContact} />,
              Address: node.address,
              Joined: node.joinedAt && <When at={node.joinedAt} />,
              Cluster: cluster && (
                <>
                  <SystemLink {...cluster} /> <State of={cluster.health} />
                </>
              ),
              Image: node.image ?? node.version,
              Labels: <Labels of={node.labels} />,
              Bandwidth: node.bandwidth,
              Window: node.window,
              'Commands and tunnels': node.hostRefusesAccess
                ? 'Refused by the host'
                : capitalised(node.access),
            }}
          />
          {may('GET /nodes/:name/support') && (
            <div class="buttons">
              <Fetch by={() => download(pathOf`/nodes/${name}/support`)}>Download a support bundle</Fetch>
            </div>
          )}
        </Card>
        <Card
          title="Proxies"
          aside={
            may('POST /proxies') && <a href={addressOf('add-proxy', '', { node: name })}>Add a proxy here</a>
          }
        >
          {proxies && (
            <Table
              rows={proxies}
              empty="It runs none."
              columns={{
                Name: (each) => <NameOf system={each} />,
                Health: ({ health }) => <State of={health} />,
              }}
            />
          )}
        </Card>
      </div>
    </>
  );
}
