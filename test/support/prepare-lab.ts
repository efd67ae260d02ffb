import { prepareLab } from '../../scripts/src/lab';
import prepare from './prepare';

/** Builds the images too. Integration tests run none, and a build would replace the archives under a running lab. */
export default async function prepareWithLab() {
  await prepare();
  if (!process.env.TEST_WITHOUT_LAB) await prepareLab();
}
