import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { ensureImages } from '../../adapters/engine/image-build';
import { readClusterFile } from '../../adapters/formats/cluster-file';
import { ROOT } from '../../adapters/system/installation';
import { initFile, joinFile, restoreFile } from '../../model/clusters/kubeadm-file';
import { PARENT_FOLDER } from '../../scripts/src/lab/hub';
import { prepareKubernetes } from '../../scripts/src/lab/kubernetes';
import { helmProgram } from '../../scripts/src/tools';
import { describeWithLab, eventually, thread } from '../support/conditions';
import { balancerFor, kubeadmFile, NEWER } from '../support/kubeadm';
import { hostsFrom, hub, Lab, paste, sh } from '../support/lab';
import { scratch } from '../support/shell';
import { archivesOn, isHealthy, isLeaderlessLongEnough, listed, statusOn } from '../support/swarm';

const kernelSettings = () =>
  ['vm/overcommit_memory', 'kernel/panic', 'kernel/panic_on_oops'].map((name) =>
    readFileSync(`/proc/sys/${name}`, 'utf8'),
  );

describeWithLab('kubeadm', () => {
  const lab = Lab.with(4, {}, { kubernetes: true });
  const [step, planted] = [thread('a cluster'), []];
  const [a, b, c, agent] = hostsFrom(1);
  const [managers, all] = [
    [a, b, c],
    [a, b, c, agent],
  ];
  const before = kernelSettings();
  let [folder, uid, newer] = [];

  const kubectl = (words) =>
    sh(hub, `kubectl --kubeconfig ${folder}/kubeconfig --request-timeout 20s ${words}`);
  const uidOfCluster = () => kubectl('get namespace kube-system -o jsonpath={.metadata.uid}');
  const etcdMembers = async (host) => {
    const keys = '--cacert ca.crt --cert healthcheck-client.crt --key healthcheck-client.key';
    return JSON.parse(
      await sh(
        host,
        `cd /etc/kubernetes/pki/etcd; curl -sS -m 5 ${keys} -d {} https://127.0.0.1:2379/v3/cluster/member/list`,
      ),
    );
  };
  const isWhole = (leaders = managers) =>
    eventually(async () => {
      const nodes = (await kubectl('get nodes --no-headers'))
        .split('\n')
        .map((line) => line.split(/ +/).slice(0, 3).join(' '));
      expect(nodes.sort()).toEqual(
        all.map((host) => `${host.name} Ready ${leaders.includes(host) ? 'control-plane' : '<none>'}`).sort(),
      );
      for (const host of leaders) {
        const { members } = await etcdMembers(host);
        expect(members.map(({ name, isLearner }) => (isLearner ? 'a learner' : name)).sort()).toEqual(
          leaders.map(({ name }) => name).sort(),
        );
      }
      expect(await kubectl('get configmap early -o jsonpath={.data.word}')).toBe('hello');
      expect(await uidOfCluster()).toBe(uid);
    });

  step('gets files that kubeadm calls valid', async () => {
    folder = scratch();
    newer = await prepareKubernetes(NEWER);
    const file = kubeadmFile(hub, join(newer.programs.kubeadm, '..'));
    writeFileSync(join(folder, 'kubeadm.yaml'), file);
    const { kubeadm } = readClusterFile(Buffer.from(file), 'file');
    const node = { name: 'x', manager: true, address: a.address, pinned: true };
    const made = [
      initFile(kubeadm, node),
      restoreFile(kubeadm, node, 'v1.33.4', '/var/lib/etcd'),
      ...[true, false].map((manager) =>
        joinFile(kubeadm, { ...node, manager }, 'abcdef.0123456789abcdef', '0'.repeat(64)),
      ),
    ];
    const validate = (documents) =>
      a.run(
        ['sh', '-c', 'cat >/run/file.yaml; kubeadm config validate --config /run/file.yaml'],
        documents.map((each) => stringify(each)).join('---\n'),
      );
    for (const documents of made) expect(await validate(documents)).toBe('ok\n');
    await expect(validate([{ ...made[2][0], nonsense: 1 }])).rejects.toThrow(/unknown field/);
  });

  step('has three managers and an agent that become Ready from one file', async () => {
    writeFileSync(join(folder, 'haproxy.cfg'), balancerFor(managers));
    await sh(hub, `haproxy -D -f ${folder}/haproxy.cfg`);
    await lab.createCluster('kube', 'kubeadm', a.name, join(folder, 'kubeadm.yaml'));
    const joins = await Promise.all(
      all.map((host) =>
        lab.join(host, host.name, '--cluster', 'kube', '--role', host === agent ? 'agent' : 'manager'),
      ),
    );

    await lab.json('cluster', 'credentials', 'kube', '-o', folder);
    await kubectl('create configmap early --from-literal word=hello');
    uid = await uidOfCluster();
    await isWhole();
    expect(await sh(agent, 'grep maxPods /var/lib/kubelet/config.yaml; ls /etc/kubernetes/pki')).toBe(
      'maxPods: 42\nca.crt',
    );
    planted.push(
      (await sh(c, 'cat /etc/kubernetes/pki/etcd/ca.key')).split('\n')[5],
      'abcdef.0123456789abcdef',
    );

    const well = ['kubelet', 'API server', 'etcd'].map((name) => ({ name, healthy: true }));
    await eventually(async () =>
      expect((await statusOn(b)).cluster).toMatchObject({ quorum: true, spareManagers: 1, components: well }),
    );
    await isHealthy(lab, 'kube');
    expect((await listed(lab, 'kube')).members.filter(({ rootReplica }) => rootReplica)).toHaveLength(3);
    expect([kernelSettings(), existsSync('/var/lib/kubelet/config.yaml')]).toEqual([before, false]);
    await lab.keepHistory('join-starting-kubeadm', joins[0].operation.id);
  });

  step('stays the same when its init node is wiped, and keeps no member of a join that failed', async () => {
    await a.wipe();
    // With no kubelet to start it, its etcd is added to the cluster and never comes up.
    await sh(
      a,
      `rm /usr/local/bin/kubeadm; cat >/usr/local/bin/kubeadm <<'END'
#!/bin/sh
kubeadm=${(await prepareKubernetes()).programs.kubeadm}
[ "$1" = join ] || exec $kubeadm "$@"
$kubeadm "$@" --skip-phases preflight,kubelet-start &
until [ -e /run/give-up ]; do sleep 0.2; done
kill $!; echo 'error: the disk is on fire'; exit 1
END
chmod +x /usr/local/bin/kubeadm`,
    );
    const { joinCommand, operation } = await lab.invite(a.name, '--replace');
    await sh(a, joinCommand);
    await eventually(async () =>
      expect((await etcdMembers(b)).members).toContainEqual(expect.objectContaining({ isLearner: true })),
    );
    await sh(a, 'touch /run/give-up');
    expect((await lab.ended(operation.id)).error.message).toMatch(
      /kubeadm join failed: error: the disk is on fire/,
    );
    expect((await etcdMembers(b)).members.map(({ name }) => name).sort()).toEqual([b.name, c.name]);
    await lab.keepHistory('join-failing-on-kubeadm', operation.id);

    await sh(a, `cp -P --remove-destination ${a.folder}/bin/kubeadm /usr/local/bin/`);
    await lab.json('cluster', 'join', 'kube', a.name);
    await isWhole();
  });

  step("runs the proxy's chart, and the proxy keeps its identity when its pod moves", async () => {
    const [fqdn, { proxy }] = ['proxy.kube.lab.test', await ensureImages()];
    const { fingerprint } = await lab.json(
      'proxy',
      'add',
      fqdn,
      '--server',
      hub.fqdn,
      '--server-ca',
      join(PARENT_FOLDER, 'ca.crt'),
    );
    await lab.json('proxy', 'config', fqdn, '-o', join(folder, 'proxy.tar.gz'));
    await Promise.all([agent, c].map((host) => sh(host, `ctr -n k8s.io images import ${proxy.archive}`)));
    const files = ['config', 'httpd', 'beachhead']
      .map((name) => `--set-file global.${name}=${name}.yaml`)
      .join(' ');
    await sh(
      hub,
      `cd ${folder}; tar -xzf proxy.tar.gz; beachhead cert root serving >serving.pem
      ${await helmProgram()} --kubeconfig kubeconfig install proxy ${ROOT}/infra/helm/beachhead-proxy ${files} --set image=${proxy.tag}`,
    );

    const servesOn = (host) =>
      eventually(async () => {
        const address = await kubectl(
          `get pods --field-selector spec.nodeName=${host.name} -o jsonpath={.items[0].status.podIP}`,
        );
        const curl = `curl -sSf -m 10 --cacert ${folder}/serving.pem --resolve ${fqdn}:443:${address} https://${fqdn}/debian`;
        const file = /^Filename: (?:\.\/)?(.*)$/m.exec(await sh(host, `${curl}/Packages`))[1];
        expect(await sh(host, `${curl}/${file} | head -c 7`)).toBe('!<arch>');
        expect(
          await sh(
            host,
            `openssl s_client -connect ${address}:443 </dev/null | openssl x509 -outform der | sha256sum`,
          ),
        ).toContain(fingerprint);
        expect((await lab.json('proxy', 'show', fqdn)).status).toMatchObject({ online: true });
      });
    await servesOn(agent);
    const { names } = await lab.certificateStatus('proxy-identity', fqdn);

    await kubectl(`taint node ${c.name} node-role.kubernetes.io/control-plane-`);
    await lab.json('cluster', 'join', 'kube', agent.name, '--drain');
    await kubectl('delete pods --all --wait');
    await servesOn(c);
    expect(await lab.certificateStatus('proxy-identity', fqdn)).toMatchObject({ names, state: 'valid' });
    await sh(hub, `${await helmProgram()} --kubeconfig ${folder}/kubeconfig uninstall proxy`);
    await lab.json('cluster', 'join', 'kube', agent.name, '--no-drain');
  });

  step('recovers from the loss of two managers, and has them back when they are healed', async () => {
    const old = (await etcdMembers(a)).header.cluster_id;
    const revision = Number(
      JSON.parse(await kubectl('get --raw /api/v1/namespaces')).metadata.resourceVersion,
    );
    await b.cut(c);
    await isLeaderlessLongEnough(a);
    await expect(kubectl('create configmap too-late --request-timeout 2s')).rejects.toThrow();

    const { operation } = await lab.json(
      'cluster',
      'recover',
      'kube',
      '--lost',
      `${b.name},${c.name}`,
      '--yes',
      '--no-wait',
    );
    const { result } = await lab.json('operation', 'show', operation.id, '--wait');
    expect(result).toMatchObject({
      state: 'recovered',
      generation: 2,
      plan: { survivor: a.name, agents: [agent.name] },
    });
    expect(result.plan.evidence).toEqual([expect.stringMatching(/has applied entry [1-9]/)]);
    expect(await etcdMembers(a)).toMatchObject({
      members: [{ name: a.name }],
      header: { cluster_id: expect.not.stringMatching(old) },
    });
    expect(
      Number(await kubectl('create configmap after -o jsonpath={.metadata.resourceVersion}')),
    ).toBeGreaterThan(revision + 1e9);
    await lab.keepHistory('force-recovery-of-kubeadm', operation.id);

    await Promise.all([b.heal(), c.heal()]);
    await eventually(() => isHealthy(lab, 'kube'));
    await isWhole();
    expect(await archivesOn(b)).toMatch(/-g1-leaving-/);
  });

  /** Reads through the balancer, again and again, while something goes on. */
  const answersThroughout = async (work) => {
    let [going, answers] = [true, 0];
    const failures = [];
    const asking = (async () => {
      while (going) {
        const ask = `kubectl --kubeconfig ${folder}/kubeconfig --request-timeout 30s get configmap early`;
        const { status, stderr } = await paste(hub, `${ask}; status=$?; sleep 0.5; exit $status`);
        if (status === 0) answers += 1;
        else failures.push(stderr);
      }
    })();
    const result = await work().finally(() => (going = false));
    await asking;
    expect([failures, answers > 10]).toEqual([[], true]);
    return result;
  };

  step('is upgraded in place, with the API answering throughout', async () => {
    expect(await lab.cli(['cluster', 'upgrade', 'kube', '--to', '1.35.0'])).toMatchObject({
      status: 2,
      stderr: expect.stringMatching(/one minor version at a time/),
    });
    await Promise.all(
      managers.map((host) => sh(host, `gzip -dc ${newer.archive} | ctr -n k8s.io images import -`)),
    );
    const { members } = await etcdMembers(a);

    expect(
      await answersThroughout(() => lab.json('cluster', 'upgrade', 'kube', '--to', NEWER)),
    ).toMatchObject({ warnings: [] });
    await isWhole();
    await eventually(async () =>
      expect(await kubectl("get nodes -o 'jsonpath={..kubeletVersion}'")).toBe(
        Array(4).fill(`v${NEWER}`).join(' '),
      ),
    );
    for (const host of managers)
      expect(await sh(host, `curl -sk https://${host.address}:6443/version`)).toContain(`"v${NEWER}"`);
    expect((await etcdMembers(a)).members).toEqual(members);
    await lab.keepHistory('upgrade-cluster', await lab.lastOf('upgradeCluster'));
  });

  step("has kubeadm's certificates renewed", async () => {
    const served = () =>
      Promise.all(
        managers.map((host) =>
          sh(host, `openssl s_client -connect ${host.address}:6443 </dev/null | openssl x509 -noout -serial`),
        ),
      );
    const [old, { fingerprint }] = [await served(), await lab.certificateStatus('cluster', 'kube')];
    const { operation } = await lab.json('cert', 'renew', 'kube', '--no-wait');
    const { result } = await lab.json('operation', 'show', operation.id, '--wait');
    expect(result.outcomes).toEqual([{ role: 'cluster', name: 'kube', state: 'renewed' }]);
    expect((await served()).filter((serial) => old.includes(serial))).toEqual([]);
    await eventually(async () =>
      expect((await lab.certificateStatus('cluster', 'kube')).fingerprint).not.toBe(fingerprint),
    );
    await lab.keepHistory('renew-cluster', operation.id);
  });

  step('is restored from a backup on another host, when no manager survives', async () => {
    const backup = await lab.json('cluster', 'backup', 'kube');
    await kubectl('create configmap since-the-backup');
    const heir = managers.find(({ name }) => name !== backup.node);
    const gone = managers.filter((host) => host !== heir);
    await Promise.all([...gone.map((host) => host.powerOff()), heir.wipe()]);
    await sh(
      heir,
      `ln -sf ${newer.programs.kubeadm} ${newer.programs.kubelet} /usr/local/bin/; gzip -dc ${newer.archive} | ctr -n k8s.io images import -`,
    );
    const { joinCommand, operation } = await lab.invite(heir.name, '--replace');
    await sh(heir, joinCommand);
    await lab.reaches(operation.id, { label: expect.stringMatching(/^Wait, because no manager/) });

    await lab.json(
      'cluster',
      'recover',
      'kube',
      '--from-backup',
      backup.id,
      '--lost',
      gone.map(({ name }) => name).join(),
      '--yes',
    );
    for (const { name } of gone) await lab.json('node', 'remove', name, '--destroyed');
    expect(await kubectl('get configmaps -o name')).toBe(
      'configmap/after\nconfigmap/early\nconfigmap/kube-root-ca.crt',
    );
    expect([await uidOfCluster(), await kubectl('get nodes -o name')]).toEqual([
      uid,
      `node/${heir.name}\nnode/${agent.name}`,
    ]);
    await isHealthy(lab, 'kube');
  });

  step('leaves no key or token in a history or a log', async () => {
    const text = (await lab.allHistories()) + readFileSync(join(hub.folder, 'log/server.log'), 'utf8');
    expect([text.includes('shareAdmission'), planted.length]).toEqual([true, 2]);
    expect(planted.filter((secret) => text.includes(secret))).toEqual([]);
  });
});
