/** The process in which the server reads one fleet file. */
import { serveIsolated } from '../../adapters/system/isolated';
import { partsOf, readFleetFile } from '../../services/fleet/file/read';

// The parsers make an error for each fault, and a stack trace would be most of its cost.
Error.stackTraceLimit = 0;

serveIsolated((text) => partsOf(readFleetFile(text)));
