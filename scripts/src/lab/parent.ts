/** The hub's sample parent, as a service. */
import { serveSampleParent } from '../sample-parent';

const folder = process.argv[2] ?? '';
void serveSampleParent(folder, '0.0.0.0', 80, 'http');
void serveSampleParent(folder, '0.0.0.0', 443, 'https');
