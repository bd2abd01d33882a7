"""`herder gc`: what a workspace holds, what of it is still needed, and the deletion of the rest."""
