/** The sample parent as a process. Arguments: its folder, then each URL to listen at. */
import { serveSampleParent } from './sample-parent';

const [folder = '', ...urls] = process.argv.slice(2);
for (const url of urls) void serveSampleParent(folder, new URL(url));
