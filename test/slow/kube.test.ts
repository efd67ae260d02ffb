import { describeWithLab, thread } from '../support/conditions';
import { Lab } from '../support/lab';
import { kubeadmLife } from './clusters/kubeadm';

describeWithLab('clusters', () => {
  const lab = Lab.with(4, {}, { kubernetes: true });
  kubeadmLife(lab, thread('a kubeadm cluster'), 1, []);
});
