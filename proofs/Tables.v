(** Models given as tables of numbered states, as `absel-verify recheck --coq` exports them. *)

From Coq Require Import FMapPositive.
From AbselVerify Require Export Checker.

Definition moves := list (N * law (outcome N)).

(** For each state, each action on offer with its law. *)
Definition tabulated (first : law N) (states : list (N * moves)) : mdp N N :=
  {| start := first;
     offers x := map fst (lookup [] states x);
     step x := lookup [] (lookup [] states x) |}.

Definition check_tables (first : law N) (states : list (N * moves)) :=
  check_law first && forallb (fun s => forallb (fun m => check_law (snd m)) (snd s)) states.

Theorem check_tables_sound first states :
  check_tables first states = true -> valid (tabulated first states).
Proof.
  intros [?%check_law_sound Hstates]%andb_prop. split; [easy|].
  intros x a Ha%member_In. cbn in *. rewrite forallb_forall in Hstates.
  destruct (lookup_cases [] states x) as [Hnone|Hx%Hstates]; [now rewrite Hnone in Ha|].
  cbn in Hx. induction (lookup [] states x) as [|[b d] rest IH]; [easy|].
  apply andb_prop in Hx as [Hd Hrest]. cbn [lookup].
  destruct (same_spec a b); [now apply check_law_sound|]. apply IH; [|easy].
  destruct Ha; [cbn in *; congruence | easy].
Qed.

(** An abstraction, from each state's number to its abstract state's. The checker asks it very
    often, so the pairs go into a search tree. *)
Definition labelling (pairs : list (N * N)) : N -> N :=
  let tree := fold_right (fun p => PositiveMap.add (N.succ_pos (fst p)) (snd p))
                (PositiveMap.empty N) pairs in
  fun x => match PositiveMap.find (N.succ_pos x) tree with Some y => y | None => 0%N end.

(** Typed constructors: Coq reads a long list of these much faster than one of nested pairs. *)
Definition weigh (x : N) (w : Qc) : N * Qc := (x, w).
Definition goes (r : Qc) (x : N) (w : Qc) : outcome N * Qc := ((r, Some x), w).
Definition ends (r : Qc) (w : Qc) : outcome N * Qc := ((r, None), w).
