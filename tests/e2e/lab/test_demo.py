"""`make demo` plays to its end. The demo itself fails if anything but what it says happens."""

from lab import demo


def test_the_demo_shows_each_incident_unguarded_and_guarded(capsys):
    status = demo.main()

    said = capsys.readouterr()
    assert status == 0, said.out + said.err
    assert "The Namespace stays Terminating" in said.out
    assert "The cluster has been destroyed." in said.out
    assert "Nothing is left in the cloud." in said.out
    assert "the new one has the same Cluster and Machines." in said.out
    assert "The provisioner has destroyed the disk" in said.out
    assert "runs on its old disk again, which holds 1,204 orders." in said.out
